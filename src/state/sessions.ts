import { detach } from '../protocol/codec.js';
import {
  DONE,
  Failure,
  type Refusal,
  type Result,
  type UnwatchWrite,
  type WatchWrite,
} from '../protocol/writes.js';
import type { Claim } from './claim.js';
import type {
  CloseCommand,
  IdentifyCommand,
  OpenCommand,
  Origin,
  RenewCommand,
  ResumeCommand,
  SessionEnding,
} from './commands.js';
import { resultsCost, sessionCost, watchCost } from './costs.js';
import { announceEnd } from './endings.js';
import { endClaim, retireNode } from './queues.js';
import { SDK_EPOCH, Session, secretText } from './session.js';
import type { State } from './state.js';
import type { TreeNode } from './tree-node.js';
import { Watch } from './watches.js';
import { WORK_PER_ENTRY } from './work-budget.js';

/** ZooKeeper removes a session's nodes under one zxid, and so do we, up to this many. */
const EPHEMERALS_PER_REVISION = 100;

const CLOSED: SessionEnding = ['closed', null];
const EXPIRED: SessionEnding = ['expired', null];

export function addSession(state: State, session: Session): void {
  state.chargeSession(session, sessionCost(session.who));
  state.chargeSession(session, resultsCost(session.results));
  if (session.ended) return void state.endedSessions.set(session.id, session);
  state.sessions.set(session.id, session);
  state.sessionsBySecret.set(session.secret, session);
  countInShare(session, 1);
  if (session.isEvicted) state.evictedSessions.add(session);
}

/** Call it before the session is charged for anything. */
export function setOrigin(state: State, session: Session, [accessKey, address]: Origin = [null, null]): void {
  session.share = state.shares.of(accessKey);
  session.address = address && detach(address);
}

/** Moves a session to the share of another access key. It gives the refusal if it ended the session instead. */
export function identify(state: State, [, id, origin, mustFit]: IdentifyCommand): Refusal | undefined {
  const session = state.sessions.get(id);
  const [accessKey] = origin;
  if (session === undefined || session.accessKey === accessKey) return undefined;
  const refusal = mustFit && session.applied === 0 ? state.shares.of(accessKey)?.refuseSession() : null;
  if (refusal) {
    endSession(state, session, CLOSED);
    return refusal;
  }
  countInShare(session, -1);
  session.share?.charge(-session.bytes);
  setOrigin(state, session, origin);
  session.share?.charge(session.bytes);
  countInShare(session, 1);
  state.dirty.touch(session);
  return undefined;
}

function countInShare({ share }: Session, change: 1 | -1): void {
  if (share !== null) share.sessions += change;
}

/** A renewal counts from its own entry's stamp, and never brings the deadline nearer. */
function renew(state: State, session: Session): void {
  state.sessionDeadlines.set(session, Math.max(session.deadline ?? 0, state.time + session.lifeMs));
  state.dirty.touch(session);
}

export function renewAll(state: State, [, ids]: RenewCommand): void {
  for (const id of ids) {
    const session = state.sessions.get(id);
    if (session !== undefined) renew(state, session);
    else state.leases.keepWaiting(id);
  }
}

/** Gives the refusal, if there is one. The limit on data refuses no session, since a full cluster needs clients that delete. */
export function open(state: State, command: OpenCommand): Refusal | undefined {
  const [, secret, timeoutMs, [name, host, pid], epoch, origin, isAdmin = true] = command;
  const text = secretText(secret);
  let session = state.sessionsBySecret.get(text);
  if (session === undefined) {
    // ZooKeeper clients grant themselves locks, so the only way to hold them back is to keep them out.
    if (epoch !== SDK_EPOCH && state.quietUntil !== null)
      return [Failure.Limit, 'the restored cluster opens no ZooKeeper session yet'];
    const [accessKey] = origin ?? [];
    const refusal = state.refuseSession(state.shares.of(accessKey), isAdmin);
    if (refusal !== null) return refusal;
    const who = [detach(name), detach(host), pid] as const;
    session = new Session(state.nextRevision(), text, timeoutMs, who, epoch, state.wallMs);
    setOrigin(state, session, origin);
    addSession(state, session);
    state.dirty.add(session);
  }
  renew(state, session);
  return undefined;
}

export function resume(state: State, [, id, fromEpoch, toEpoch, timeoutMs, address]: ResumeCommand): void {
  const session = state.sessions.get(id);
  if (session?.epoch !== fromEpoch || session.isEvicted) return;
  session.epoch = toEpoch;
  session.timeoutMs = timeoutMs;
  if (address !== undefined) session.address = detach(address);
  state.refundSession(session, resultsCost(session.results));
  session.results = [];
  renew(state, session);
  state.listener.resumed(session);
}

export function close(state: State, [, id, epoch, ending = CLOSED]: CloseCommand): void {
  const session = state.sessions.get(id);
  if (session === undefined) return;
  if (epoch === null ? session.applied === 0 : session.epoch === epoch) endSession(state, session, ending);
}

/** How much there is to remove when the session ends. It stops counting past what one entry may do. */
function removalWork(session: Session): number {
  let work = session.entryCount;
  for (const claim of session.claims.values()) {
    if (work > WORK_PER_ENTRY) break;
    for (let entry = claim.entry?.sibling; entry; entry = entry.sibling) work++;
  }
  return work;
}

/** The session takes no more commands from here on. If it has much to remove, later entries remove that. */
export function endSession(state: State, session: Session, ending: SessionEnding = EXPIRED): void {
  session.ended = true;
  session.ending ??= ending;
  countInShare(session, -1);
  state.evictedSessions.delete(session);
  state.onSessionEnding?.(session);
  state.nextRevision();
  state.sessions.delete(session.id);
  state.sessionsBySecret.delete(session.secret);
  state.sessionDeadlines.set(session, null);
  if (state.clusterVersion < 2 || state.budget.spend(removalWork(session))) {
    removeAtOnce(state, session);
  } else {
    state.endedSessions.set(session.id, session);
    state.dirty.touch(session);
  }
  state.listener.ended(session);
}

/** Children come before their parents. The set's own order differs on a node that has restarted. */
function ephemeralsInOrder(session: Session): TreeNode[] {
  return Array.from(session.ephemerals).sort((a, b) => (a.path < b.path ? 1 : -1));
}

/** An SDK key goes at a revision of its own, so that no notice to a watcher is large. */
function removeEphemerals(state: State, session: Session, nodes: readonly TreeNode[]): void {
  for (const [at, node] of nodes.entries()) {
    if (!session.isZooKeeper || (at + 1) % EPHEMERALS_PER_REVISION === 0) state.nextRevision();
    announceEnd(state, node.content?.entry, ...(session.ending ?? EXPIRED));
    retireNode(state, node);
  }
  state.publish();
}

function removeClaim(state: State, claim: Claim): void {
  announceEnd(state, claim.entry, ...(claim.session.ending ?? EXPIRED));
  endClaim(state, claim);
}

function removeAtOnce(state: State, session: Session): void {
  for (const watch of session.watches.values()) dropWatch(state, watch);
  // The newest go first, so that the session's own waiters are not granted on the way.
  for (const claim of Array.from(session.claims.values()).reverse()) removeClaim(state, claim);
  removeEphemerals(state, session, ephemeralsInOrder(session));
  forgetSession(state, session);
}

function forgetSession(state: State, session: Session): void {
  state.endedSessions.delete(session.id);
  state.refundSession(session, sessionCost(session.who));
  state.refundSession(session, resultsCost(session.results));
  state.dirty.remove(session);
}

/** For each ended session, its ephemeral keys with the next to go at the end. Kept so as to sort only once. */
const ephemeralsLeft = new WeakMap<Session, TreeNode[]>();

/** Removes part of what an ended session owns, and returns how much of the allowance is left. */
function removeSome(state: State, session: Session, allowance: number): number {
  let left = allowance;
  state.nextRevision();
  for (const watch of session.watches.values()) {
    if (left-- <= 0) return 0;
    dropWatch(state, watch);
  }
  for (const claim of session.claims.values()) {
    if (left <= 0) return 0;
    left -= Math.max(1, claim.entries().length);
    removeClaim(state, claim);
  }
  const stack = ephemeralsLeft.get(session) ?? ephemeralsInOrder(session).reverse();
  ephemeralsLeft.set(session, stack);
  const nodes: TreeNode[] = [];
  while (nodes.length < left && stack.length > 0) {
    const node = stack.pop() as TreeNode;
    if (session.ephemerals.has(node)) nodes.push(node);
  }
  removeEphemerals(state, session, nodes);
  if (session.entryCount === 0) forgetSession(state, session);
  return left - nodes.length;
}

/** Removes as much of what ended sessions own as one entry may. */
export function continueRemovals(state: State): void {
  let left = WORK_PER_ENTRY;
  for (const session of Array.from(state.endedSessions.values()).sort((a, b) => a.id - b.id)) {
    left = removeSome(state, session, left);
    if (left <= 0) return;
  }
}

export function addWatch(state: State, watch: Watch): void {
  state.watches.add(watch);
  state.chargeSession(watch.session, watchCost(watch.path));
}

function dropWatch(state: State, watch: Watch): void {
  state.watches.remove(watch);
  state.refundSession(watch.session, watchCost(watch.path));
  state.dirty.remove(watch);
}

export function watch(state: State, session: Session, id: number, [, path, scope]: WatchWrite): Result {
  const refusal = state.refuseEntry(session) ?? state.refuseGrowth(state.price(watchCost(path)));
  if (refusal !== null) return refusal;
  const made = new Watch(session, id, detach(path), scope);
  state.nextRevision();
  addWatch(state, made);
  state.dirty.add(made);
  return DONE;
}

export function unwatch(state: State, session: Session, [, id]: UnwatchWrite): Result {
  const found = session.watches.get(id);
  if (found !== undefined) {
    state.nextRevision();
    dropWatch(state, found);
  }
  return DONE;
}
