import type { ConnectionOptions } from 'node:tls';
import { CLIENT_PATH, type Dial } from '../protocol/connection.js';
import { MAX_FRAME_BYTES } from '../protocol/limits.js';
import { wsDial } from '../protocol/ws-dial.js';

const HANDSHAKE_TIMEOUT_MS = 10_000;

export function clientDial(tls: () => ConnectionOptions | undefined, accessKey: string | undefined): Dial {
  return wsDial({
    path: CLIENT_PATH,
    tls,
    accessKey,
    maxPayloadBytes: MAX_FRAME_BYTES,
    handshakeTimeoutMs: HANDSHAKE_TIMEOUT_MS,
  });
}
