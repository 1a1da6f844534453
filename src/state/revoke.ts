import { ClaimState } from '../protocol/writes.js';
import { Claim } from './claim.js';
import type { EvictCommand, RevokeCommand } from './commands.js';
import { mayEnterEarly } from './doubt.js';
import { announceEnd } from './endings.js';
import type { EvictOutcome } from './evictions.js';
import { LeaseSession } from './lease-session.js';
import type { QueueEntry, ZnodeContender } from './lock-queue.js';
import { findEntry } from './locks.js';
import { retireNode, revokeClaim, setClaimState } from './queues.js';
import type { Session } from './session.js';
import type { State } from './state.js';
import { isInside } from './znodes/queue-rules.js';
import { revocationRequest } from './znodes/recipe-names.js';

// An operator's forced release. Revoke takes the lock at once. Evict lets a holder end its work first.

/** Takes a holder or a waiter out of its queues, at a new revision. */
export function removeContender(
  state: State,
  contender: Claim | ZnodeContender,
  revokedBy: string | null = null,
): void {
  state.nextRevision();
  if (contender instanceof Claim) return revokeClaim(state, contender, revokedBy);
  announceEnd(state, contender.znode.content?.entry, 'revoked', revokedBy);
  retireNode(state, contender.znode);
}

export function revoke(state: State, [, path, token, revokedBy]: RevokeCommand): void {
  const entry = findEntry(state, path, token);
  if (entry !== null) removeContender(state, entry.owner, revokedBy);
}

export function evict(state: State, [, path, token, onlyIfWaiting, revokedBy]: EvictCommand): void {
  const entry = findEntry(state, path, token);
  const outcome = entry === null ? 'absent' : evictEntry(state, entry, onlyIfWaiting, revokedBy ?? null);
  for (const observer of state.evictions.observers) observer(path, token, outcome);
}

export function evictEntry(
  state: State,
  entry: QueueEntry,
  onlyIfWaiting: boolean,
  revokedBy: string | null,
): EvictOutcome {
  const { owner } = entry;
  if (!isInside(entry)) {
    // A leader may have let this waiter in already, so it keeps its entry until its client gives that up.
    if (!(owner instanceof Claim && mayEnterEarly(owner))) removeContender(state, owner, revokedBy);
    else if (!owner.isEvicted) tellWaiter(state, owner, revokedBy);
    return 'waiter-removed';
  }
  if (onlyIfWaiting) return 'holder-spared';
  // A persistent znode belongs to no session, so there is nobody to wait for.
  if (owner.session === null) removeContender(state, owner, revokedBy);
  else if (!owner.isEvicted) tellHolder(state, owner, graceEnd(state, owner.session), revokedBy);
  return 'holder-told';
}

/** A lease's holder has no connection to be told on, so it may work on until the deadline that it was promised. */
function graceEnd(state: State, session: Session): number {
  return session instanceof LeaseSession ? (session.deadline as number) : state.time + session.timeoutMs;
}

function tellWaiter(state: State, waiter: Claim, revokedBy: string | null): void {
  tellHolder(state, waiter, state.time + waiter.session.timeoutMs, revokedBy);
}

/** Call it only for a holder that has not been told. */
export function tellHolder(
  state: State,
  holder: Claim | ZnodeContender,
  deadline: number,
  revokedBy: string | null = null,
): void {
  state.nextRevision();
  state.dirty.add(state.evictions.add(holder, deadline, revokedBy));
  if (holder instanceof Claim) return setClaimState(state, holder, ClaimState.Revoked, null);
  // Deleting the znode would tell the next waiter too, which grants itself the lock.
  const request = revocationRequest(holder.znode.name);
  if (request !== null) state.tree.update(holder.znode, request, false);
}

/** For a holder that has been told to stop: the log time left until its lock passes on. Otherwise null. */
export function evictionLeftMs(state: State, { owner }: QueueEntry): number | null {
  const deadline = state.evictions.of(owner)?.deadline ?? null;
  return deadline === null ? null : Math.max(0, deadline - state.time);
}
