import { timingSafeEqual } from 'node:crypto';
import { type Access, isClusterAdmin } from '../protocol/access.js';
import type { Clock } from '../protocol/clock.js';
import { encodedSize } from '../protocol/codec.js';
import { LimitError } from '../protocol/errors.js';
import type { SourceMark } from '../protocol/import.js';
import { MAX_WRITE_BYTES, SECRET_BYTES } from '../protocol/limits.js';
import type { Who } from '../protocol/messages.js';
import type { Random } from '../protocol/random.js';
import { Op, type Refusal } from '../protocol/writes.js';
import {
  Cmd,
  type DeletedCopy,
  type ImportedNode,
  type ImportStep,
  type LoggedZnode,
  type LoggedWrite,
  type SessionEnding,
  type ZnodeWrite,
} from '../state/commands.js';
import type { EvictObserver, EvictOutcome } from '../state/evictions.js';
import { SDK_EPOCH, type Session, secretText } from '../state/session.js';
import type { Attachment, Attachments } from './attachments.js';
import { type CommandDone, type CommandQueue, LIGHT_COST, WRITE_COST } from './command-queue.js';
import { LeaseCommands } from './lease-commands.js';
import { SessionWriter, type SessionWriterHooks } from './session-writer.js';
import type { StateReader } from './state-reader.js';
import { type Authorize, cleanWho, validateWrite } from './validate.js';

const OPEN_COST = 1024;
/** For the session of an operator's one write, in case its close is lost. */
const OPERATOR_TIMEOUT_MS = 10_000;
/** While more than this waits to be proposed, every client is paused that has more than a little waiting. */
const CROWDED_COST = 4 * 1024 * 1024;
/** With this much held back on the node, a client that sends more and acknowledges nothing is dropped. */
const MAX_HELD_COST = 16 * 1024 * 1024;

/** Stops waiting, so that the callback never comes. A command that was proposed may still be applied. */
export type Cancel = () => void;

/** An SDK session takes writes from any connection. A ZooKeeper session takes them only from its newest. */
export type SessionKind = 'sdk' | 'zookeeper';

export interface OpenRequest {
  readonly kind: SessionKind;
  /** An open that repeats a live session's secret gets that session. */
  readonly secret: Uint8Array;
  readonly timeoutMs: number;
  readonly who: Who;
  /** Null for a ZooKeeper client that has shown no access key yet. */
  readonly access: Access | null;
  readonly address: string | null;
}

export interface ResumeRequest extends Pick<OpenRequest, 'kind' | 'secret' | 'timeoutMs'> {
  readonly id: number;
  /** Where a ZooKeeper client connects from now. */
  readonly address?: string;
}

export type SessionOutcome =
  | {
      readonly status: 'live';
      readonly session: Session;
      /** When the command that renewed it was proposed. Resuming an SDK session does not renew it. */
      readonly renewedAt: number;
    }
  /** The cluster opens no such session now. */
  | { readonly status: 'refused'; readonly reason: string }
  /** It expired or was closed, or the secret is wrong. */
  | { readonly status: 'ended' }
  /** Another connection resumed it first. */
  | { readonly status: 'taken' };

/** What a door must do after it has submitted writes. */
export enum SubmitAdvice {
  Continue,
  /** Stop reading from the client until its attachment is `drained`. */
  Pause,
  /** Close the connection: its client goes on writing, and does not acknowledge its results. */
  Drop,
}

/**
 * The doors' only way into the log. It makes every session command, and checks what may be logged: a command
 * that one node could not apply would stop them all. No callback comes while there is no quorum.
 */
export class Sessions {
  /** For callers that have no session. */
  readonly leases: LeaseCommands;
  /** They outlive connections, since the commands of a closed connection may still be queued. */
  private readonly writers = new WeakMap<Session, SessionWriter>();
  private heldCost = 0;
  private readonly writerHooks: SessionWriterHooks = {
    held: (cost) => (this.heldCost += cost),
    drained: (session) => this.attachments.drained(session),
  };

  constructor(
    private readonly reader: StateReader,
    private readonly commands: CommandQueue,
    private readonly attachments: Attachments,
    private readonly clock: Clock,
    private readonly random: Random,
  ) {
    this.leases = new LeaseCommands(reader, commands, attachments, clock);
  }

  /** About how many bytes of commands wait to be proposed. */
  get queuedBytes(): number {
    return this.commands.queuedCost;
  }

  open(
    { kind, secret, timeoutMs, who, access, address }: OpenRequest,
    done: (outcome: SessionOutcome) => void,
  ): Cancel {
    const renewedAt = this.clock.now();
    const epoch = kind === 'sdk' ? SDK_EPOCH : this.newEpoch();
    const plain = [Cmd.Open, secret, timeoutMs, cleanWho(who), epoch] as const;
    const origin = [access?.name ?? null, address] as const;
    const command =
      this.reader.state.clusterVersion < 2
        ? plain
        : ([...plain, origin, access !== null && isClusterAdmin(access)] as const);
    return this.commands.proposeUntilApplied(command, OPEN_COST, (outcome) => {
      const session = this.withSecret(secret);
      if (session !== undefined) return done({ status: 'live', session, renewedAt });
      const [, reason = 'the session ended as it was opened'] = (outcome as Refusal | undefined) ?? [];
      done({ status: 'refused', reason });
    });
  }

  resume(
    { kind, id, secret, timeoutMs, address }: ResumeRequest,
    done: (outcome: SessionOutcome) => void,
  ): Cancel {
    // A node that lags might not know the session, or might tell of a grant that has since been revoked.
    let cancel = this.reader.reads.wait(() => {
      const session = this.reader.state.sessions.get(id);
      const isProven = session && timingSafeEqual(Buffer.from(session.secret, 'hex'), secret);
      if (!isProven || session.isZooKeeper !== (kind === 'zookeeper')) done({ status: 'ended' });
      else if (kind === 'sdk') done({ status: 'live', session, renewedAt: -Infinity });
      else if (session.isEvicted) done({ status: 'ended' });
      else cancel = this.takeOver(session, timeoutMs, address, done);
    });
    return () => cancel();
  }

  /**
   * Logs whose session this is, ahead of its later writes. At cluster version 1 it does nothing. With `refused`, a
   * session that has never written is ended if the access key has no room for it.
   */
  identify(session: Session, access: Access, address: string, refused?: (reason: string) => void): void {
    if (this.reader.state.clusterVersion < 2 || session.accessKey === access.name) return;
    const command = [Cmd.Identify, session.id, [access.name, address], refused !== undefined] as const;
    const done: CommandDone = (outcome) => {
      const [, reason] = (outcome as Refusal | undefined) ?? [];
      if (reason !== undefined) refused?.(reason);
    };
    this.commands.proposeUntilApplied(command, WRITE_COST, done, this.writerOf(session));
  }

  /** As far as this node has applied the log. */
  withSecret(secret: Uint8Array): Session | undefined {
    return this.reader.state.sessionsBySecret.get(secretText(secret));
  }

  /** From now on the session's results and notices go to this connection, and no longer to an earlier one. */
  attach(session: Session, attachment: Attachment): void {
    this.attachments.attach(session, attachment);
  }

  detach(session: Session, attachment: Attachment): void {
    this.attachments.detach(session, attachment);
    this.writers.get(session)?.forgetHeld();
  }

  /**
   * Calls back once a renewal proposed after this call is applied; the session may have ended before it.
   * A later call for the same session may replace this one.
   */
  renew(session: Session, done: () => void): void {
    this.commands.renew(session.id, done);
  }

  /**
   * Logs consecutive writes as a client sent them, from number `first`. One that is invalid, too large or not
   * allowed is logged as its refusal. The client has every result up to `acknowledged`.
   */
  submit(
    session: Session,
    acknowledged: number,
    first: number,
    writes: readonly unknown[],
    authorize: Authorize,
  ): SubmitAdvice {
    return this.write(
      session,
      acknowledged,
      first,
      writes.map((write) => validateWrite(write, authorize, this.reader.state.clusterVersion)),
    );
  }

  /** As `submit`, for the steps that the ZooKeeper door has built. The state keeps no results of those. */
  submitZnodes(session: Session, first: number, writes: ZnodeWrite[]): SubmitAdvice {
    return this.write(session, session.applied, first, writes);
  }

  /**
   * Ends a session after its queued writes, unless it has moved on from that epoch. With a null epoch it
   * ends the session on whichever connection, but only if it has never written.
   */
  close(session: Session, epoch: number | null, done: () => void = () => {}, ending?: SessionEnding): Cancel {
    const writer = this.writerOf(session);
    writer.releaseAll();
    const plain = [Cmd.Close, session.id, epoch] as const;
    const command = ending && this.reader.state.clusterVersion >= 2 ? ([...plain, ending] as const) : plain;
    return this.commands.proposeUntilApplied(command, WRITE_COST, done, writer);
  }

  /** For an operator: takes a lock from the holder or waiter with that token. */
  revoke(path: string, token: number, revokedBy: string, done: () => void): Cancel {
    const plain = [Cmd.Revoke, path, token] as const;
    const command = this.reader.state.clusterVersion < 2 ? plain : ([...plain, revokedBy] as const);
    return this.commands.proposeUntilApplied(command, path.length, done);
  }

  /**
   * For an operator: removes a waiter, or tells a holder to stop. It needs cluster version 2. The outcome is
   * null if this node got the command's effect in a snapshot.
   */
  evict(
    path: string,
    token: number,
    onlyIfWaiting: boolean,
    revokedBy: string,
    done: (outcome: EvictOutcome | null) => void,
  ): Cancel {
    const { observers } = this.reader.state.evictions;
    let outcome: EvictOutcome | null = null;
    // A command that is proposed again may be applied twice, and the first time is the one that acts.
    const observer: EvictObserver = (seenPath, seenToken, seen) => {
      if (seenPath === path && seenToken === token) outcome ??= seen;
    };
    observers.add(observer);
    const cancel = this.commands.proposeUntilApplied(
      [Cmd.Evict, path, token, onlyIfWaiting, revokedBy],
      path.length,
      () => {
        observers.delete(observer);
        done(outcome);
      },
    );
    return () => {
      observers.delete(observer);
      cancel();
    };
  }

  /** Ends a session once its holders have stopped, for an operator or an access key that changed. It needs cluster version 2. */
  evictSession({ id }: Session, revokedBy: string | null, done: () => void): Cancel {
    return this.commands.proposeUntilApplied([Cmd.EvictSession, id, revokedBy], WRITE_COST, done);
  }

  /** For an operator: closes or opens a gate. Only a session can, so this opens one for that single write. */
  setGate(
    path: string,
    closed: boolean,
    access: Access,
    who: Who,
    done: (refusal: string | null) => void,
  ): Cancel {
    const secret = this.random.bytes(SECRET_BYTES);
    let cancel = this.open(
      { kind: 'sdk', secret, timeoutMs: OPERATOR_TIMEOUT_MS, who, access, address: null },
      (outcome) => {
        if (outcome.status !== 'live')
          return done(outcome.status === 'refused' ? outcome.reason : 'its session ended');
        const { id, epoch } = outcome.session;
        const command = [Cmd.Writes, id, epoch, 0, 1, [[Op.SetGate, path, closed]]] as const;
        cancel = this.commands.proposeUntilApplied(command, WRITE_COST + path.length, () => {
          const result = this.reader.state.sessions.get(id)?.results[0] ?? [null, 'its session ended'];
          cancel = this.commands.proposeUntilApplied([Cmd.Close, id, epoch], WRITE_COST, () =>
            done(Array.isArray(result) ? String(result[1]) : null),
          );
        });
      },
    );
    return () => cancel();
  }

  /** For an operator: ends the pause after a restore. It needs cluster version 2. */
  endPause(done: () => void): Cancel {
    return this.commands.proposeUntilApplied([Cmd.EndPause], WRITE_COST, done);
  }

  /** For an operator: creates those of the znodes that are absent. Parents come first. It may throw a `LimitError`. */
  importNodes(nodes: readonly ImportedNode[], accessKey: string, done: () => void): Cancel {
    const plain = [Cmd.Import, nodes] as const;
    return this.proposeImport(
      this.reader.state.clusterVersion < 2 ? plain : [...plain, accessKey],
      nodes,
      done,
    );
  }

  /** As `importNodes`, from cluster version 2, and it also updates the copies that it made earlier. */
  copyZnodes(
    { source, lastZxid }: SourceMark,
    recreate: boolean,
    znodes: readonly LoggedZnode[],
    accessKey: string,
    done: () => void,
  ): Cancel {
    return this.proposeImport([Cmd.Copy, source, lastZxid, recreate, znodes, accessKey], znodes, done);
  }

  deleteCopies({ source, lastZxid }: SourceMark, copies: readonly DeletedCopy[], done: () => void): Cancel {
    return this.proposeImport([Cmd.DeleteCopies, source, lastZxid, copies], copies, done);
  }

  private proposeImport(command: ImportStep, znodes: readonly unknown[], done: () => void): Cancel {
    const bytes = encodedSize(znodes);
    if (bytes > MAX_WRITE_BYTES)
      throw new LimitError(
        `one import may have ${MAX_WRITE_BYTES} bytes once decoded, and this has ${bytes}`,
      );
    return this.commands.proposeUntilApplied(command, bytes + WRITE_COST * znodes.length, done);
  }

  /** Moves a ZooKeeper session to a new epoch, so that its earlier connection can write no more. */
  private takeOver(
    { id, epoch }: Session,
    timeoutMs: number,
    address: string | undefined,
    done: (outcome: SessionOutcome) => void,
  ): Cancel {
    const renewedAt = this.clock.now();
    const newEpoch = this.newEpoch();
    const plain = [Cmd.Resume, id, epoch, newEpoch, timeoutMs] as const;
    const command = address && this.reader.state.clusterVersion >= 2 ? ([...plain, address] as const) : plain;
    return this.commands.proposeUntilApplied(command, OPEN_COST, () => {
      const session = this.reader.state.sessions.get(id);
      if (session === undefined || session.isEvicted) done({ status: 'ended' });
      else done(session.epoch === newEpoch ? { status: 'live', session, renewedAt } : { status: 'taken' });
    });
  }

  private newEpoch(): number {
    return 1 + Buffer.from(this.random.bytes(6)).readUIntBE(0, 6);
  }

  private writerOf(session: Session): SessionWriter {
    let writer = this.writers.get(session);
    if (writer === undefined)
      this.writers.set(session, (writer = new SessionWriter(session, this.commands, this.writerHooks)));
    return writer;
  }

  private write(session: Session, acknowledged: number, first: number, writes: LoggedWrite[]): SubmitAdvice {
    const writer = this.writerOf(session);
    writer.add(acknowledged, first, writes);
    // A paused client's acknowledgement would never be read.
    if (writer.awaitsAcknowledgement)
      return writes.length > 0 && this.heldCost > MAX_HELD_COST ? SubmitAdvice.Drop : SubmitAdvice.Continue;
    const isCrowded = this.commands.queuedCost + this.heldCost > CROWDED_COST;
    return isCrowded && writer.queuedCost + writer.heldCost > LIGHT_COST
      ? SubmitAdvice.Pause
      : SubmitAdvice.Continue;
  }
}
