import type { Clock, Timer } from '../../protocol/clock.js';
import type { Session } from '../../state/session.js';
import { mayKeepEntries } from '../access.js';
import type { ZooKeeperCredentials } from './credentials.js';

// A ZooKeeper client logs in only after it has resumed its session, and resuming renews the session. So a
// client whose access key was removed or narrowed could keep its locks for ever, by reconnecting.
//
// Such a connection renews nothing and is dropped, and this node then tells the client that its session has
// expired. The session is not closed: it runs out, so its holder has the usual time to stop.

/** Clients send their logins first. One that has sent anything has this long to show the key. */
const LOGIN_MS = 2000;
/** A connection may break before its logins arrive, so silence counts only after this many in a row. */
const MAX_SILENT_CONNECTIONS = 5;

/** The sessions that were resumed on this node without a key for their ephemeral znodes. */
export class UnprovenSessions {
  private readonly connections = new WeakMap<Session, number>();

  isBarred(session: Session): boolean {
    return (this.connections.get(session) ?? 0) >= MAX_SILENT_CONNECTIONS;
  }

  count(session: Session): void {
    this.connections.set(session, (this.connections.get(session) ?? 0) + 1);
  }

  bar(session: Session): void {
    this.connections.set(session, MAX_SILENT_CONNECTIONS);
  }

  clear(session: Session): void {
    this.connections.delete(session);
  }
}

/** Whether one connection's access keys allow it to own its session's ephemeral znodes. */
export class OwnershipCheck {
  isProven = false;
  private timer: Timer | null = null;

  constructor(
    private readonly clock: Clock,
    private readonly unproven: UnprovenSessions,
    private readonly session: Session,
    private readonly credentials: ZooKeeperCredentials,
    private readonly failed: () => void,
  ) {
    this.loggedIn();
    if (!this.isProven) unproven.count(session);
  }

  /** The connection's access keys may have changed. */
  loggedIn(): void {
    if (this.isProven || !mayKeepEntries(this.session, (role, path) => this.credentials.may(role, path)))
      return;
    this.isProven = true;
    this.unproven.clear(this.session);
    this.stop();
  }

  /** The client has sent a request, and is not proven yet. */
  heard(): void {
    this.timer ??= this.clock.after(Math.min(LOGIN_MS, this.session.timeoutMs / 2), () => {
      this.unproven.bar(this.session);
      this.failed();
    });
  }

  stop(): void {
    this.timer?.cancel();
  }
}
