import { DEFAULT_QUOTAS } from '../protocol/limits.js';
import { Failure, type Refusal } from '../protocol/writes.js';
import type { Claim } from './claim.js';
import type { SharedQuotas } from './commands.js';
import { Deadlines } from './deadlines.js';
import { Declarations } from './declarations.js';
import { Evictions } from './evictions.js';
import type { ClosedGate } from './gate.js';
import { ChangeTracker } from './change-tracker.js';
import { LeaseTable } from './lease-table.js';
import type { Opening } from './opening.js';
import type { Session } from './session.js';
import type { Share } from './shares.js';
import { Tree } from './tree.js';
import type { TreeNode } from './tree-node.js';
import { WorkBudget } from './work-budget.js';

/** Each parent is stored under its whole path, so deep names take far more room than their text. */
export const MAX_NEW_NODE_BYTES = 32 * 1024 * 1024;

export const TOO_MANY_NODES: Refusal = [
  Failure.Limit,
  `these names have too many segments: one call may make ${MAX_NEW_NODE_BYTES} bytes of parent nodes`,
];

const RESERVED_SESSION_SHARE = 0.05;
const MAX_RESERVED_SESSIONS = 100;

/** All that the log decides. It changes only in `apply`, the same way on every node. */
export class State extends ChangeTracker {
  readonly tree = new Tree(this);
  readonly sessions = new Map<number, Session>();
  readonly sessionsBySecret = new Map<string, Session>();
  readonly sessionDeadlines = new Deadlines<Session>((a, b) => a.id < b.id);
  readonly leases = new LeaseTable(this);
  /** The parties that wait at each barrier. */
  readonly barriers = new Map<string, Set<Claim>>();
  readonly gates = new Map<string, ClosedGate>();
  /** Oldest first. */
  readonly openings = new Set<Opening>();
  /** Sessions that have ended, and whose claims, watches and ephemeral keys are still being removed. */
  readonly endedSessions = new Map<number, Session>();
  /** Live sessions that an operator has ended, and whose holders are being told or have yet to stop. */
  readonly evictedSessions = new Set<Session>();
  readonly budget = new WorkBudget();
  readonly evictions = new Evictions();
  readonly declarations = new Declarations();
  quotas: SharedQuotas = [
    DEFAULT_QUOTAS.maxSessions,
    DEFAULT_QUOTAS.maxSessionEntries,
    DEFAULT_QUOTAS.maxDataBytes,
  ];
  /** How many bytes of data each member has memory for, by its name. Empty at version 1. */
  capacities = new Map<string, number>();
  /** The last zxid imported from each ZooKeeper, by its id. The latest import is last. Empty at version 1. */
  importedZxids = new Map<number, number>();
  /** The last revision at which an import changed a znode, whose own zxids do not show that. */
  importRevision = 0;
  /** After a restore nothing is granted until this log time, as old holders may still be at work. */
  quietUntil: number | null = null;
  /** Only within a ZooKeeper multi: the locks whose grants wait for its end. */
  deferredGrants: Set<TreeNode> | null = null;
  /** While it is built from records, its holders are admitted again. Those are no new grants. */
  isLoading = true;
  /** For metrics: these count from when the state was loaded, and are not replicated. */
  readonly counts = { grants: 0, expiries: 0, repeats: 0, gaps: 0, sweeps: 0, entries: 0, unannounced: 0 };
  /** For metrics: told how long each grant waited. */
  onGrant: ((waitedMs: number) => void) | null = null;
  /** For the log: told of a session that ends while it still has its locks, and of a write that met a limit. */
  onSessionEnding: ((session: Session) => void) | null = null;
  onLimit: ((session: Session, paths: readonly string[], reason: string) => void) | null = null;

  get maxSessions(): number {
    const [maxSessions] = this.quotas;
    return maxSessions;
  }

  /** How many of `maxSessions` only admins may open, so that they can get into a full cluster. */
  get reservedSessions(): number {
    const { maxSessions } = this;
    return Math.min(MAX_RESERVED_SESSIONS, Math.ceil(maxSessions * RESERVED_SESSION_SHARE), maxSessions - 1);
  }

  get maxSessionEntries(): number {
    const [, maxSessionEntries] = this.quotas;
    return maxSessionEntries;
  }

  get maxDataBytes(): number {
    const [, , maxDataBytes] = this.quotas;
    return maxDataBytes;
  }

  /** The member whose memory sets the limit on data, or null if the setting does. */
  get limitingMember(): string | null {
    let first: string | null = null;
    for (const [member, bytes] of this.capacities) {
      if (bytes === this.maxDataBytes && (first === null || member < first)) first = member;
    }
    return first;
  }

  /** Whether log time has to keep moving. */
  get hasDeadlines(): boolean {
    return (
      this.sessionDeadlines.size > 0 ||
      this.leases.size > 0 ||
      this.leases.tombstones.size > 0 ||
      this.tree.deadlines.size > 0 ||
      this.quietUntil !== null ||
      this.hasOverdue
    );
  }

  /** Whether the last entry left work for the next: more had expired, ended or opened than it may handle. */
  get hasOverdue(): boolean {
    return (
      this.endedSessions.size > 0 ||
      this.openings.size > 0 ||
      this.sessionDeadlines.due(this.time) !== undefined ||
      this.leases.due() !== undefined ||
      this.leases.tombstones.overduePage(this.maxDataBytes) !== undefined ||
      this.evictions.due(this.time) !== undefined ||
      this.tree.deadlines.due(this.time) !== undefined
    );
  }

  /** A session that may own claims and znodes: a live one, a lease, or one that has ended and is being removed. */
  owningSession(id: number): Session | undefined {
    return this.sessions.get(id) ?? this.leases.byId.get(id) ?? this.endedSessions.get(id);
  }

  /** The refusal, if there is no place for another session. */
  refuseSession(share: Share | null, isAdmin: boolean): Refusal | null {
    const { maxSessions, reservedSessions } = this;
    if (this.sessions.size < maxSessions - (isAdmin ? 0 : reservedSessions))
      return share?.refuseSession() ?? null;
    const full = `the cluster takes ${maxSessions} sessions (max-sessions)`;
    return [Failure.Limit, isAdmin ? full : `${full}, and keeps ${reservedSessions} of them for admins`];
  }

  /** The refusal, if the session may not have another hold, wait, watch or ephemeral key, beside `pending` new ones. */
  refuseEntry(session: Session, pending = 0): Refusal | null {
    const entries = session.entryCount + pending;
    const limit = this.maxSessionEntries;
    if (entries < limit) return session.share?.refuseEntry(entries) ?? null;
    return [
      Failure.Limit,
      `a session may have ${limit} holds, waits, watches and ephemeral keys (max-session-entries)`,
    ];
  }

  /** The refusal, if there is no room for these bytes and the nodes that are missing on these paths. */
  refusePaths(paths: readonly string[], bytes: number): Refusal | null {
    const nodeBytes = this.tree.bytesToEnsure(paths, MAX_NEW_NODE_BYTES);
    return nodeBytes <= MAX_NEW_NODE_BYTES ? this.refuseGrowth(nodeBytes + bytes) : TOO_MANY_NODES;
  }

  /** The refusal, if the data may not grow by this much. */
  refuseGrowth(bytes: number, payer: Share | null = this.actor): Refusal | null {
    const limit = this.maxDataBytes;
    if (bytes <= 0 || this.dataBytes + bytes <= limit) return payer?.refuseGrowth(bytes) ?? null;
    const full = `the cluster may hold ${limit} bytes of data (max-data-bytes), and is full`;
    const member = this.limitingMember;
    return [Failure.Limit, member === null ? full : `${full}: the node ${member} has memory for no more`];
  }
}
