import type { IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import type { ConnectionOptions } from 'node:tls';
import { type ClientOptions, WebSocket } from 'ws';
import { keyFileHint } from './access.js';
import { formatAddress, parseAddress } from './address.js';
import { formatVersions, parseVersions, type VersionRange, VERSIONS_HEADER } from './cluster-version.js';
import { type Dial, PEER_PATH } from './connection.js';
import { DeniedError } from './errors.js';
import { lookupUntil } from './lookup.js';
import { wsConnection } from './ws-connection.js';

export interface DialOptions {
  /** `CLIENT_PATH` or `PEER_PATH`. */
  readonly path: string;
  /** Asked at each dial, so that certificates can change. With options, a bare address means TLS. */
  readonly tls?: () => ConnectionOptions | undefined;
  readonly accessKey?: string | undefined;
  /** The cluster versions that a node advertises to the peer that it dials. */
  readonly versions?: VersionRange;
  readonly maxPayloadBytes: number;
  /** For the whole of name lookup, TCP, TLS and the upgrade. */
  readonly handshakeTimeoutMs: number;
}

/** A node's refusal is one short JSON object. */
const MAX_REFUSAL_BYTES = 1024;

/** What to do about each way in which the two sides can disagree on TLS. */
const CLIENT_HINTS = {
  otherIsPlain: 'use a ws:// address, or give no CA',
  otherIsSecure: 'set LOCKKEEPER_CA or use a wss:// address',
  untrusted: "LOCKKEEPER_CA must name the file of the cluster's CA",
};
export type TlsHints = typeof CLIENT_HINTS;
const PEER_HINTS: TlsHints = {
  otherIsPlain: 'every member needs TLS if one has it',
  otherIsSecure: 'this node needs a certificate too',
  untrusted: "its certificate is of another CA, or this node's tls-ca lacks the root certificate",
};

export function wsDial(options: DialOptions): Dial {
  const { path, accessKey, versions, maxPayloadBytes, handshakeTimeoutMs } = options;
  const hints = path === PEER_PATH ? PEER_HINTS : CLIENT_HINTS;
  const headers: Record<string, string> = {};
  if (accessKey !== undefined) headers.authorization = `Bearer ${accessKey}`;
  if (versions !== undefined) headers[VERSIONS_HEADER] = formatVersions(versions);
  return (text, signal) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const address = parseAddress(text);
      const remote = formatAddress(address);
      const tls = options.tls?.();
      const secure = address.secure ?? tls !== undefined;
      const settled = new AbortController();
      const socket = new WebSocket(`${secure ? 'wss' : 'ws'}://${remote}${path}`, {
        lookup: lookupUntil(settled.signal),
        autoSelectFamily: true,
        ...(secure ? tls : undefined),
        headers,
        maxPayload: maxPayloadBytes,
        perMessageDeflate: false,
      } as ClientOptions);

      const cleanUp = (): void => {
        settled.abort();
        clearTimeout(timeout);
        signal.removeEventListener('abort', abort);
      };
      const fail = (error: unknown): void => {
        cleanUp();
        reject(error);
        socket.terminate();
      };
      const abort = (): void => fail(signal.reason);
      const onError = (error: Error): void =>
        fail(new Error(explainDialError(error, secure, hints), { cause: error }));
      const timeout = setTimeout(
        () => fail(new Error(`no answer in ${handshakeTimeoutMs} ms`)),
        handshakeTimeoutMs,
      );
      signal.addEventListener('abort', abort);
      socket.on('error', onError);
      socket.once(
        'unexpected-response',
        (_, response) =>
          void reasonIn(response).then((reason) => fail(refusal(response.statusCode, reason, accessKey))),
      );
      socket.once('upgrade', (response) =>
        socket.once('open', () => {
          cleanUp();
          resolve(
            wsConnection(socket, remote, parseVersions(response.headers[VERSIONS_HEADER]), response.socket),
          );
          socket.off('error', onError);
        }),
      );
    });
}

/** What a node says in the body of a 403, such as why it does not trust this peer's certificate. */
async function reasonIn(response: IncomingMessage): Promise<string | null> {
  if (response.statusCode !== 403 || !(Number(response.headers['content-length']) <= MAX_REFUSAL_BYTES))
    return null;
  const body = (await json(response).catch(() => null)) as { message?: unknown } | null;
  return typeof body?.message === 'string' ? body.message : null;
}

function refusal(status: number | undefined, reason: string | null, accessKey: string | undefined): Error {
  if (status === 401) {
    return new DeniedError(
      accessKey === undefined
        ? 'it needs an access key: give one, or set LOCKKEEPER_ACCESS_KEY'
        : `it does not accept this access key${keyFileHint(accessKey)}`,
    );
  }
  if (status === 403)
    return new DeniedError(`it forbids this connection (HTTP 403)${reason === null ? '' : `: ${reason}`}`);
  return new Error(`it answered HTTP ${status} where a lockkeeper node would accept a WebSocket`);
}

export function explainDialError(error: NodeJS.ErrnoException, secure: boolean, hints: TlsHints): string {
  // Not `instanceof`: under Jest, Node's own errors are of another realm.
  if (error.name === 'AggregateError') {
    return (error as AggregateError).errors
      .map((each: Error) => explainDialError(each, secure, hints))
      .join(', ');
  }
  if (secure && /wrong.version.number|packet.length.too.long/i.test(error.message)) {
    return `it does not speak TLS: ${hints.otherIsPlain}`;
  }
  if (!secure && error.code === 'ECONNRESET') {
    return `${error.message}; if it uses TLS, ${hints.otherIsSecure}`;
  }
  if (/SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY)|CERT_SIGNATURE_FAILURE/.test(error.code ?? '')) {
    return `${error.message}; ${hints.untrusted}`;
  }
  return error.message.trim();
}
