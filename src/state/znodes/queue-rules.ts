import { parentOf } from '../../protocol/names.js';
import { Mode } from '../../protocol/writes.js';
import { Claim } from '../claim.js';
import type { QueueEntry, ZnodeContender } from '../lock-queue.js';
import type { Session } from '../session.js';
import type { State } from '../state.js';
import { TreeNode } from '../tree-node.js';
import {
  behindWriter,
  hasRecipeMarker,
  isCuratorReaderName,
  isCuratorReadRequest,
  isCuratorWriterName,
  semaphoreOf,
  sequenceOf,
} from './recipe-names.js';
import { Action, type CreateStep, Life, type ZnodeStep } from './writes.js';
import type { Znode } from './znode.js';

// What the names of ZooKeeper children mean to the lock that they are under.

/** The number by which a new child is in its parent's queue; null if it is not in it. */
export function queueNumber(
  state: State,
  [, , , , life, isSequential]: CreateStep,
  path: string,
): number | null {
  // Digits that a client chose are more often a timestamp than a place in a queue.
  const choseNumber =
    life === Life.Ephemeral && !isSequential && (state.clusterVersion < 2 || hasRecipeMarker(path));
  return isSequential || choseNumber ? sequenceOf(path) : null;
}

/** Whether deleting it would end a hold or a wait of another session. */
export function isOthersEntry(znode: Znode, session: Session): boolean {
  const owner = (znode instanceof TreeNode ? znode.content?.entry : znode)?.owner.session;
  return Boolean(owner) && owner !== session;
}

/** The head of the queue, if it is the session's Curator write lock and the path is that of a Curator read lock. */
function ownWriter(lock: TreeNode, path: string, session: Session | null): ZnodeContender | null {
  const first = lock.queue?.head?.owner;
  if (first === undefined || first instanceof Claim || first.session !== session) return null;
  const isReader = isCuratorReaderName(path.slice(path.lastIndexOf('/')));
  return isReader && isCuratorWriterName(first.znode.name) ? first : null;
}

/** The session's write lock, if a new child is the read lock that Curator gives a writer without a wait. */
export function writerSteppingDown(lock: TreeNode, path: string, session: Session): TreeNode | null {
  const writer = lock.queue?.claims ? ownWriter(lock, path, session) : null;
  return writer?.terms.mode === Mode.Exclusive ? writer.znode : null;
}

/** Whether its owner may be at work. Curator counts a permit, or a writer's read lock, as held wherever it stands. */
export function isInside({ owner, holds, lock }: QueueEntry): boolean {
  if (holds || owner instanceof Claim) return holds;
  const { path } = owner.znode;
  return semaphoreOf(path) !== null || ownWriter(lock, path, owner.session) !== null;
}

/** Newer Curator gives that read lock the write lock's number, so that it comes next in the queue. */
export function hasSameNumber(writer: TreeNode, path: string): boolean {
  return sequenceOf(writer.path) === sequenceOf(path);
}

/**
 * Whether only an admin may delete it. Programs also make sequential znodes that are no locks, and tidy up each
 * other's. So from cluster version 2 an entry needs a recipe's name for that, or claims in its queue.
 */
export function isProtectedEntry(state: State, znode: Znode, session: Session): boolean {
  if (!isOthersEntry(znode, session)) return false;
  if (state.clusterVersion < 2 || !(znode instanceof TreeNode)) return true;
  return hasRecipeMarker(znode.path) || Boolean(znode.parent?.queue?.claims);
}

/**
 * A read request from the writer's session may be that writer's, which then counts itself a reader at once, or
 * another thread's, which waits for every writer ahead of it. A name that sorts right behind the writer is safe
 * for both, and no claim loses its place. A multi is left alone, since its later steps may foresee the name.
 */
export function placeReader(
  state: State,
  session: Session,
  steps: readonly ZnodeStep[],
): readonly ZnodeStep[] {
  const [step] = steps;
  if (state.clusterVersion < 2 || steps.length !== 1 || step?.[0] !== Action.Create) return steps;
  const [action, path, data, acl, life, isSequential, ttlMs] = step;
  const lock = isSequential && isCuratorReadRequest(path) ? state.tree.get(parentOf(path)) : undefined;
  const writer = lock && writerSteppingDown(lock, path, session);
  return writer ? [[action, behindWriter(path, writer.path), data, acl, life, isSequential, ttlMs]] : steps;
}

export function hasClaimAhead(entry: QueueEntry): boolean {
  for (let ahead = entry.previous; ahead !== null; ahead = ahead.previous)
    if (ahead.owner instanceof Claim) return true;
  return false;
}
