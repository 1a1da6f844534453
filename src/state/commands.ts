import type { Who } from '../protocol/messages.js';
import type { DeleteWrite, Mode, Refusal, SetWrite, Write } from '../protocol/writes.js';
import type { Acl } from './acl.js';
import type { Caller, ZnodeStep } from './znodes/writes.js';

// What the log holds. Front doors check every field first. The numbers are stored, so they never change.

export enum Cmd {
  Writes = 1,
  Open = 2,
  Renew = 3,
  Close = 4,
  Resume = 5,
  Sweep = 6,
  Revoke = 7,
  Quotas = 8,
  Import = 9,
  Evict = 11,
  Capacity = 12,
  EndPause = 13,
  TakeLease = 20,
  WithdrawLease = 21,
  RenewLease = 22,
  ReleaseLease = 23,
  WriteKey = 24,
  Copy = 45,
  DeleteCopies = 46,
  Identify = 30,
  EvictSession = 31,
  Shares = 32,
}

/** Writes that only a front door makes. */
export enum DoorOp {
  Refuse = 100,
  Znodes = 101,
}

/** Stands in for a write that was refused at the door: its number must be used up, or the session would wedge. */
export type RefusedWrite = readonly [op: DoorOp.Refuse, refusal: Refusal];

/** A ZooKeeper client's write: one step, or the members of a multi. */
export type ZnodeWrite = readonly [op: DoorOp.Znodes, caller: Caller, steps: readonly ZnodeStep[]];

export type LoggedWrite = Write | RefusedWrite | ZnodeWrite;

export type WritesCommand = readonly [
  cmd: Cmd.Writes,
  session: number,
  epoch: number,
  acknowledged: number,
  first: number,
  writes: readonly LoggedWrite[],
];

/**
 * From cluster version 2: what the node saw of a client, as against the `Who` that the client says it is. A ZooKeeper
 * client has no access key yet when its session opens.
 */
export type Origin = readonly [accessKey: string | null, address: string | null];

/** A repeat, known by its secret, only renews. */
export type OpenCommand = readonly [
  cmd: Cmd.Open,
  secret: Uint8Array,
  timeoutMs: number,
  who: Who,
  epoch: number,
  origin?: Origin,
  /** From cluster version 2. False if it may not take a place that is kept back for admins. */
  isAdmin?: boolean,
];
/**
 * From cluster version 2. For a session that was opened before that, or before its client showed an access key.
 * With `mustFit`, a session that has never written is ended if the key has no room for it.
 */
export type IdentifyCommand = readonly [cmd: Cmd.Identify, session: number, origin: Origin, mustFit: boolean];
/** It renews sessions, and from cluster version 2 keeps the places of leases that wait. */
export type RenewCommand = readonly [cmd: Cmd.Renew, sessions: readonly number[]];
/** Why a session ends, and so all that it holds. */
export type SessionEnding = readonly [reason: 'closed' | 'expired' | 'revoked', revokedBy: string | null];
/**
 * With a null epoch it closes the session on whichever connection, but only if it has never written. From cluster
 * version 2 it has an ending, unless that is the client's own close.
 */
export type CloseCommand = readonly [
  cmd: Cmd.Close,
  session: number,
  epoch: number | null,
  ending?: SessionEnding,
];

/** Moves a ZooKeeper session to a new connection, unless another has taken it first. Epochs are random. */
export type ResumeCommand = readonly [
  cmd: Cmd.Resume,
  session: number,
  fromEpoch: number,
  toEpoch: number,
  timeoutMs: number,
  /** From cluster version 2. */
  address?: string,
];

/** Removes those of the containers that are still empty. */
export type SweepCommand = readonly [cmd: Cmd.Sweep, paths: readonly string[]];
/** Takes the holder or waiter with that token out of its queues at once. `revokedBy` is from cluster version 2. */
export type RevokeCommand = readonly [cmd: Cmd.Revoke, path: string, token: number, revokedBy?: string];

/**
 * From cluster version 2. Removes a waiter at once. A holder is told to stop, and keeps its locks and its
 * fence until it sends a Withdraw or a Save, deletes its znode, or its session ends, but for no longer than
 * its session's timeout. A repeat does not extend that. With `onlyIfWaiting`, a holder is left alone. A
 * waiter that a leader may have let in early is treated as a holder is, and is never granted.
 */
export type EvictCommand = readonly [
  cmd: Cmd.Evict,
  path: string,
  token: number,
  onlyIfWaiting: boolean,
  revokedBy?: string,
];

/** From cluster version 2. Ends a session once its holders have stopped, or after its timeout. A repeat does nothing. */
export type EvictSessionCommand = readonly [cmd: Cmd.EvictSession, session: number, revokedBy: string | null];

/** The limits that every node must apply alike, so the leader logs its own. */
export type SharedQuotas = readonly [maxSessions: number, maxSessionEntries: number, maxDataBytes: number];

export type QuotasCommand = readonly [cmd: Cmd.Quotas, quotas: SharedQuotas];

/** An access key's own limits. Null for none. */
export type ShareLimits = readonly [
  accessKey: string,
  maxSessions: number | null,
  maxSessionEntries: number | null,
  maxDataBytes: number | null,
];

/** From cluster version 2. The limits of every access key that has any, as the leader's key file gives them. */
export type SharesCommand = readonly [cmd: Cmd.Shares, limits: readonly ShareLimits[]];

/** From cluster version 2. Says how much data a member has memory for. Null forgets a former member. */
export type CapacityCommand = readonly [cmd: Cmd.Capacity, member: string, bytes: number | null];

/** From cluster version 2. Ends the pause after a restore. */
export type EndPauseCommand = readonly [cmd: Cmd.EndPause];

// The commands of leases, and WriteKey, are from cluster version 2. `hash` is that of the caller's id, and
// `prefix` that of its access key, which must cover the lease's locks.

/** Makes a lease, or finds the one with that hash. `attempt` names the request. */
export type TakeLeaseCommand = readonly [
  cmd: Cmd.TakeLease,
  hash: string,
  attempt: number,
  ttlMs: number,
  who: Who,
  paths: readonly string[],
  wait: boolean,
  note: string | null,
  mode: Mode,
  permits: number,
  limit: number,
  origin?: Origin,
];

/** Gives up a waiting lease's place, unless a newer request has asked for it. */
export type WithdrawLeaseCommand = readonly [cmd: Cmd.WithdrawLease, lease: number, attempt: number];

/** A null time stands for the lease's own, and a time of 0 changes nothing. */
export type RenewLeaseCommand = readonly [
  cmd: Cmd.RenewLease,
  hash: string,
  token: number,
  prefix: string,
  ttlMs: number | null,
];

/** With a null token it ends whichever lease has that hash, and keeps one from being made. */
export type ReleaseLeaseCommand = readonly [
  cmd: Cmd.ReleaseLease,
  hash: string,
  token: number | null,
  prefix: string,
  accessKey?: string,
];

/** A write that belongs to no session. Nothing tells it from its repeat, so it is proposed only once. */
export type WriteKeyCommand = readonly [cmd: Cmd.WriteKey, write: SetWrite | DeleteWrite, accessKey?: string];

export type ImportedNode = readonly [
  path: string,
  data: Uint8Array | null,
  acl: Acl | null,
  /** The next sequence number. */
  sequence: number,
  version: number,
  aversion: number,
  ctime: number,
  mtime: number,
];

/** Creates the nodes that are absent and whose parents exist. `accessKey` is from cluster version 2. */
export type ImportCommand = readonly [cmd: Cmd.Import, nodes: readonly ImportedNode[], accessKey?: string];

export type LoggedZnode = readonly [
  path: string,
  data: Uint8Array | null,
  acl: Acl | null,
  stat: readonly [
    sequence: number,
    version: number,
    aversion: number,
    ctime: number,
    mtime: number,
    czxid: number,
    mzxid: number,
    pzxid: number,
  ],
  isContainer: boolean | null,
  ttlMs: number,
];

/** From cluster version 2. Creates or updates copies of a ZooKeeper's znodes. No zxid is above `lastZxid`. */
export type CopyCommand = readonly [
  cmd: Cmd.Copy,
  source: number,
  lastZxid: number,
  recreate: boolean,
  znodes: readonly LoggedZnode[],
  accessKey: string | null,
];

export type DeletedCopy = readonly [path: string, czxid: number];

/** From cluster version 2. Deletes copies that their source no longer has. */
export type DeleteCopiesCommand = readonly [
  cmd: Cmd.DeleteCopies,
  source: number,
  lastZxid: number,
  copies: readonly DeletedCopy[],
];

export type ImportStep = ImportCommand | CopyCommand | DeleteCopiesCommand;

export type Command =
  | WritesCommand
  | OpenCommand
  | IdentifyCommand
  | EvictSessionCommand
  | SharesCommand
  | RenewCommand
  | CloseCommand
  | ResumeCommand
  | SweepCommand
  | RevokeCommand
  | EvictCommand
  | QuotasCommand
  | CapacityCommand
  | EndPauseCommand
  | TakeLeaseCommand
  | WithdrawLeaseCommand
  | RenewLeaseCommand
  | ReleaseLeaseCommand
  | WriteKeyCommand
  | ImportStep;
