import { SECRET_BYTES, type ZooKeeperSettings } from '../../protocol/limits.js';
import type { ReplicaApi } from '../../replica/replica.js';
import type { Cancel, SessionOutcome } from '../../replica/sessions.js';
import { hasLingeringZnodes } from '../../state/session-eviction.js';
import type { Session } from '../../state/session.js';
import type { ZooKeeperCredentials } from './credentials.js';
import type { Moment } from './lease.js';
import type { ZooKeeperOutbox } from './outbox.js';
import type { UnprovenSessions } from './ownership.js';
import { RecordReader } from './wire/record-reader.js';

const NO_PASSWORD = new Uint8Array(SECRET_BYTES);
const MAX_UNAUTHENTICATED = 1024;
const MAX_UNAUTHENTICATED_PER_ADDRESS = 64;
const LINGERING_POLL_MS = 100;

/**
 * A ZooKeeper client can show its access key only once it has a session. This limits the sessions that a node
 * opens for clients that have shown none yet, so that they cannot use up `max-sessions`.
 */
export class UnauthenticatedLimit {
  private readonly byAddress = new Map<string, number>();
  private count = 0;
  private readonly limit: number;

  constructor(maxSessions: number) {
    this.limit = Math.min(MAX_UNAUTHENTICATED, Math.ceil(maxSessions / 16));
  }

  /** False if there is no room for another. */
  enter(address: string): boolean {
    const own = this.byAddress.get(address) ?? 0;
    if (this.count >= this.limit || own >= MAX_UNAUTHENTICATED_PER_ADDRESS) return false;
    this.byAddress.set(address, own + 1);
    this.count++;
    return true;
  }

  leave(address: string): void {
    const own = this.byAddress.get(address) ?? 0;
    if (own > 1) this.byAddress.set(address, own - 1);
    else this.byAddress.delete(address);
    this.count--;
  }
}

export interface HandshakeOwner {
  readonly outbox: ZooKeeperOutbox;
  readonly credentials: ZooKeeperCredentials;
  /** Set if the node was full when the connection came. It may then only resume a session. */
  readonly refusalOfNewSession: string | null;
  /** `renewed` is when the command that gave it the session was proposed. */
  begin(session: Session, renewed: Moment): void;
  close(): void;
  flushAndClose(): void;
  drop(cause: string): void;
  /** Logs a refusal for a limit. */
  refused(reason: string): void;
}

/**
 * Opens or resumes a connection's session. A node that cannot tell whether a session lives says nothing,
 * because the answer that it has expired makes a client give up its locks.
 */
export class Handshake {
  readonly timeoutMs: number;
  private readonly seenZxid: number;
  private readonly sessionId: number;
  private readonly password: Uint8Array;
  private readonly hasReadOnlyFlag: boolean;
  /** How far the wall clock was ahead of the monotonic one, before any command was proposed. */
  private readonly wallLeadMs: number;
  /** Set while it waits for the cluster. */
  private cancel: Cancel | null = null;
  /** The new session's secret, while that session counts against the `UnauthenticatedLimit`. */
  private unauthenticatedSecret: Uint8Array | null = null;
  private isStopped = false;

  /** It throws a `WireError` if the frame is no connect request. */
  constructor(
    frame: Buffer,
    private readonly replica: Pick<ReplicaApi, 'sessions' | 'reader' | 'clock' | 'random'>,
    private readonly port: {
      readonly settings: ZooKeeperSettings;
      readonly unauthenticated: UnauthenticatedLimit;
      readonly unproven: UnprovenSessions;
    },
    private readonly owner: HandshakeOwner,
  ) {
    this.wallLeadMs = replica.clock.wall() - replica.clock.now();
    const request = new RecordReader(frame);
    request.int();
    this.seenZxid = request.long();
    const { minSessionTimeoutMs, maxSessionTimeoutMs } = port.settings;
    this.timeoutMs = Math.min(Math.max(request.int(), minSessionTimeoutMs), maxSessionTimeoutMs);
    this.sessionId = request.long();
    const password = request.buffer();
    this.password = password?.length === SECRET_BYTES ? new Uint8Array(password) : NO_PASSWORD;
    this.hasReadOnlyFlag = request.remaining > 0;
  }

  start(): void {
    const { owner } = this;
    const { reader } = this.replica;
    if (this.sessionId === 0 && owner.refusalOfNewSession !== null)
      return this.refuse(owner.refusalOfNewSession);
    if (this.sessionId !== 0 && this.seenZxid <= reader.state.revision) return this.resume();
    this.cancel = reader.reads.wait(() => {
      if (this.seenZxid > reader.state.revision) owner.drop('it has seen a later zxid than this cluster has');
      else if (this.sessionId === 0) this.open();
      else this.resume();
    });
  }

  /** Its client has shown an access key, or its session is gone. */
  leaveUnauthenticated(): void {
    if (this.unauthenticatedSecret !== null) this.port.unauthenticated.leave(this.owner.credentials.address);
    this.unauthenticatedSecret = null;
  }

  /** The connection has closed. */
  stop(): void {
    this.isStopped = true;
    // An unauthenticated client's open may still be applied, so it is awaited, and the session is then closed.
    if (this.unauthenticatedSecret === null) this.cancel?.();
    else if (this.cancel === null) this.closeUnauthenticated();
  }

  private resume(): void {
    const { sessions, reader } = this.replica;
    const { sessionId: id, timeoutMs } = this;
    const known = sessions.withSecret(this.password);
    if (known?.id === id && this.port.unproven.isBarred(known)) {
      const tell = (): void => this.answer({ status: 'ended' });
      // Every node must know of the end before the client does, since any may be asked for its next session.
      if (reader.state.clusterVersion < 2) tell();
      else this.cancel = sessions.evictSession(known, null, tell);
      return;
    }
    const { address } = this.owner.credentials;
    this.cancel = sessions.resume(
      { kind: 'zookeeper', id, secret: this.password, timeoutMs, address },
      this.answer,
    );
  }

  /** Call it after a read barrier, so that this node knows of every expiry that the client was told of. */
  private open(): void {
    const { sessions, reader, random, clock } = this.replica;
    const { timeoutMs, owner } = this;
    const { access, address, isAdmitted } = owner.credentials;
    // Recipes find their znodes by name. One that took an ended session's for its own would lose its lock untold.
    if (hasLingeringZnodes(reader.state, address)) {
      const timer = clock.after(LINGERING_POLL_MS, () => this.open());
      this.cancel = () => timer.cancel();
      return;
    }
    const secret = random.bytes(SECRET_BYTES);
    if (!isAdmitted) {
      if (!this.port.unauthenticated.enter(address))
        return this.refuse('too many clients have yet to show an access key');
      this.unauthenticatedSecret = secret;
    }
    const who = ['zookeeper', address, 0] as const;
    this.cancel = sessions.open({ kind: 'zookeeper', secret, timeoutMs, who, access, address }, this.answer);
  }

  private readonly answer = (outcome: SessionOutcome): void => {
    this.cancel = null;
    if (this.isStopped) return this.closeUnauthenticated();
    switch (outcome.status) {
      case 'live':
        this.reply(this.timeoutMs, outcome.session.id, Buffer.from(outcome.session.secret, 'hex'));
        return this.owner.begin(outcome.session, {
          at: outcome.renewedAt,
          wallMs: outcome.renewedAt + this.wallLeadMs,
        });
      case 'ended':
        this.reply(0, 0, NO_PASSWORD);
        return this.owner.flushAndClose();
      case 'refused':
        return this.refuse(outcome.reason);
      case 'taken':
        return this.owner.close();
    }
  };

  private refuse(reason: string): void {
    this.owner.refused(reason);
    this.owner.close();
  }

  /** Closes the session, unless another connection has written through it. It counts until that is applied. */
  private closeUnauthenticated(): void {
    const { sessions } = this.replica;
    const session = this.unauthenticatedSecret && sessions.withSecret(this.unauthenticatedSecret);
    if (session) sessions.close(session, null, () => this.leaveUnauthenticated());
    else this.leaveUnauthenticated();
  }

  private reply(timeoutMs: number, sessionId: number, password: Uint8Array): void {
    const { outbox } = this.owner;
    const writer = outbox.beginFrame().int(0).int(timeoutMs).long(sessionId).buffer(password);
    if (this.hasReadOnlyFlag) writer.bool(false);
    outbox.endFrame();
  }
}
