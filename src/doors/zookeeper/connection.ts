import type { Timer } from '../../protocol/clock.js';
import type { Connection, ConnectionListener } from '../../protocol/connection.js';
import type { ZooKeeperSettings } from '../../protocol/limits.js';
import type { ReplicaApi } from '../../replica/replica.js';
import type { Session } from '../../state/session.js';
import type { BackPressure, Flushable } from '../back-pressure.js';
import { afterStall } from '../stall-timeout.js';
import { type Admission, ZooKeeperCredentials } from './credentials.js';
import type { Ensemble } from './ensemble.js';
import type { FourLetterWords, ListedConnection } from './four-letter-words.js';
import { Handshake, type HandshakeOwner, type UnauthenticatedLimit } from './handshake.js';
import { type Moment, ZooKeeperLease } from './lease.js';
import { ZooKeeperOutbox } from './outbox.js';
import { OwnershipCheck, type UnprovenSessions } from './ownership.js';
import { expectedReply } from './reply-sizes.js';
import { ZooKeeperSession, type ZooKeeperSessionOwner } from './session.js';
import { Traffic } from './traffic.js';
import type { ZooKeeperWatches } from './watch-table.js';
import { FrameSplitter, MAX_ZOOKEEPER_FRAME_BYTES } from './wire/frame-splitter.js';
import { WireError } from './wire/record-reader.js';

/** For the connect request to come, and again for it to be answered. */
const HANDSHAKE_TIMEOUT_MS = 10_000;
/** A node that has no quorum this long after a connect request lets the client try another. */
const QUORUM_PATIENCE_MS = 1000;
/** A connect request has 45 bytes. */
const MAX_HANDSHAKE_BYTES = 1024;
/** Long enough to type a key into zkCli. */
const KEY_TIMEOUT_MS = 60_000;
/** After this long on one connection's requests, the others get their turn. */
const SLICE_MS = 4;
/** The socket is paused once this much waits to be taken. Below it, pings are still heard. */
const MAX_BACKLOG_BYTES = 64 * 1024;

/** What the connections of one ZooKeeper port share. */
export interface ZooKeeperPort {
  readonly settings: ZooKeeperSettings;
  readonly backPressure: BackPressure;
  readonly watches: ZooKeeperWatches;
  readonly traffic: Traffic;
  readonly ensemble: Ensemble;
  readonly words: FourLetterWords;
  readonly unauthenticated: UnauthenticatedLimit;
  readonly unproven: UnprovenSessions;
  /** Logs a warning, unless the same one has just been logged. */
  warn(fields: Record<string, unknown>, message: string): void;
  closed(connection: ZooKeeperConnection): void;
}

/** One ZooKeeper connection: it cuts the stream into requests, paces them, and hands them to its session. */
export class ZooKeeperConnection
  implements ConnectionListener, Flushable, HandshakeOwner, ZooKeeperSessionOwner, ListedConnection
{
  readonly outbox: ZooKeeperOutbox;
  readonly credentials: ZooKeeperCredentials;
  readonly refusalOfNewSession: string | null;
  readonly traffic: Traffic;
  readonly openedMs: number;
  session: Session | null = null;
  private readonly splitter: FrameSplitter;
  private handshake: Handshake | null = null;
  private attached: {
    readonly session: ZooKeeperSession;
    readonly lease: ZooKeeperLease;
    readonly ownership: OwnershipCheck;
  } | null = null;
  /** For the handshake, and then for an access key. */
  private deadline: Timer;
  /** Whole requests may be waiting in the splitter. */
  private hasBacklog = false;
  private isScheduled = false;
  /** The access key among whose connections it is counted. */
  private countedFor: string | null = null;
  private isClosed = false;

  constructor(
    private readonly replica: Pick<
      ReplicaApi,
      | 'sessions'
      | 'reader'
      | 'cluster'
      | 'clock'
      | 'random'
      | 'logger'
      | 'incidents'
      | 'refuseConnection'
      | 'connectionsByKey'
      | 'quotas'
    >,
    private readonly port: ZooKeeperPort,
    private readonly connection: Connection,
    admission: Admission,
  ) {
    this.splitter = new FrameSplitter(port.settings.maxRequestBytes, true);
    this.traffic = new Traffic(port.traffic);
    this.openedMs = replica.clock.wall();
    this.outbox = new ZooKeeperOutbox(connection, port.backPressure, this.traffic, this);
    this.credentials = new ZooKeeperCredentials(connection.remote, admission, replica.reader.state);
    this.refusalOfNewSession = replica.refuseConnection(this.credentials.access?.name ?? null);
    this.deadline = replica.clock.after(HANDSHAKE_TIMEOUT_MS, () => this.close());
  }

  get remote(): string {
    return this.connection.remote;
  }

  get outstanding(): number {
    return this.attached?.session.outstanding ?? 0;
  }

  frame(bytes: Uint8Array): void {
    if (this.isClosed) return;
    this.splitter.push(bytes);
    this.heard();
    if (this.hasBacklog) this.pace();
    else this.take();
  }

  closed(): void {
    this.close();
  }

  wake(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.port.backPressure.flushSoon(this);
  }

  /** Takes the requests that there is room for, and sends what there is. */
  flush(): void {
    if (this.hasBacklog && !this.isClosed) this.take();
    this.isScheduled = false;
    if (this.isClosed || this.attached === null) return;
    if (this.attached.lease.maySpeak) this.outbox.flush();
    // Whichever has no room, the session or the flow, wakes this connection once it has.
    if (this.hasBacklog && this.attached.session.hasRoom && this.hasRoomToReply()) this.wake();
  }

  begin(session: Session, renewed: Moment): void {
    const { clock, sessions } = this.replica;
    const lease = new ZooKeeperLease(this.replica, session, renewed, this);
    const ownership = new OwnershipCheck(clock, this.port.unproven, session, this.credentials, () =>
      this.drop('it showed no access key for the znodes that its session owns'),
    );
    this.session = session;
    this.attached = {
      lease,
      ownership,
      session: new ZooKeeperSession(this.replica, this.port, session, this),
    };
    if (ownership.isProven) lease.heard();
    this.deadline.cancel();
    if (this.credentials.isAdmitted) return;
    this.deadline = clock.after(KEY_TIMEOUT_MS, () => {
      this.drop('it showed no access key');
      // A session that owns anything runs out instead: see `OwnershipCheck`.
      if (ownership.isProven) sessions.close(session, session.epoch);
    });
  }

  countFor(accessKey: string): string | null {
    const { connectionsByKey, quotas } = this.replica;
    if (this.isClosed) return null;
    if (this.countedFor !== null) connectionsByKey.add(this.countedFor, -1);
    const refusal = connectionsByKey.refusal(accessKey, quotas.maxConnections, 'connections');
    connectionsByKey.add((this.countedFor = accessKey), 1);
    return refusal;
  }

  admitted(): void {
    this.deadline.cancel();
    this.handshake?.leaveUnauthenticated();
    this.attached?.ownership.loggedIn();
    this.heard();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.deadline.cancel();
    this.handshake?.stop();
    this.attached?.session.stop();
    this.attached?.lease.stop();
    this.attached?.ownership.stop();
    if (this.attached?.lease.maySpeak) this.outbox.flush();
    this.outbox.flow.stop();
    this.connection.close();
    if (this.countedFor !== null) this.replica.connectionsByKey.add(this.countedFor, -1);
    this.port.closed(this);
  }

  flushAndClose(): void {
    this.outbox.flush();
    this.close();
  }

  drop(cause: string): void {
    if (this.isClosed) return;
    this.port.warn({ remote: this.remote, cause }, 'dropped a ZooKeeper client');
    this.close();
  }

  warn(message: string, cause?: string): void {
    this.port.warn({ remote: this.remote, cause }, message);
  }

  refused(reason: string, session?: Session): void {
    const { access, address } = this.credentials;
    const who = ['zookeeper', address, 0] as const;
    this.replica.incidents.refused(reason, { session, who, key: access?.name, address });
  }

  private heard(): void {
    if (this.attached?.ownership.isProven) this.attached.lease.heard();
    else this.attached?.ownership.heard();
  }

  private take(): void {
    try {
      if (this.attached !== null) this.takeRequests(this.attached.session);
      else if (this.handshake === null) this.takeFirstFrame();
    } catch (error) {
      if (!(error instanceof WireError)) throw error;
      this.attached?.session.submit();
      this.drop(error.message);
    }
    this.pace();
  }

  /** A connection begins with a four-letter word or a connect request. */
  private takeFirstFrame(): void {
    const { clock, cluster } = this.replica;
    const word = this.splitter.peekWord();
    const text = word === null ? null : this.port.words.answer(word, this.credentials);
    if (text !== null) {
      this.connection.send(Buffer.from(text));
      return this.close();
    }
    if (this.splitter.claimedBytes > MAX_HANDSHAKE_BYTES)
      throw new WireError('its first frame is too long for a connect request');
    const frame = this.splitter.next();
    if (frame === null) return;
    // Java sends its logins and watches without waiting for the reply.
    this.hasBacklog = true;
    this.handshake = new Handshake(frame, this.replica, this.port, this);
    this.deadline.cancel();
    this.deadline = clock.after(QUORUM_PATIENCE_MS, () => {
      if (cluster.isReady) this.deadline = afterStall(this.replica, HANDSHAKE_TIMEOUT_MS, () => this.close());
      else this.close();
    });
    this.handshake.start();
  }

  private takeRequests(session: ZooKeeperSession): void {
    const { clock } = this.replica;
    const startedAt = clock.now();
    for (let now = startedAt; now - startedAt < SLICE_MS; now = clock.now()) {
      if (this.isClosed || !session.hasRoom || !this.hasRoomToReply()) break;
      const { claimedBytes } = this.splitter;
      const frame = this.splitter.next();
      if (frame === null) break;
      if (now === startedAt) this.heard();
      session.receive(frame, claimedBytes, now);
    }
    session.submit();
    this.hasBacklog = this.splitter.hasFrame;
    if (this.hasBacklog) this.wake();
  }

  /** Small requests go on while large replies have to wait, until one of those is next. */
  private hasRoomToReply(): boolean {
    const { flow } = this.outbox;
    if (flow.fits(MAX_ZOOKEEPER_FRAME_BYTES)) return true;
    try {
      const frame = this.splitter.peek();
      return frame === null || flow.hasRoomFor(...expectedReply(this.replica.reader.state, frame));
    } catch (error) {
      if (!(error instanceof WireError)) throw error;
      return flow.hasRoomFor(0);
    }
  }

  private pace(): void {
    this.outbox.flow.setPaused(this.hasBacklog && this.splitter.bufferedBytes > MAX_BACKLOG_BYTES);
    this.outbox.flow.holdsInput(this.splitter.bufferedBytes);
  }
}
