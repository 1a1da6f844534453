import type { Claim } from './claim.js';
import type { EvictSessionCommand } from './commands.js';
import { evictEntry } from './revoke.js';
import type { Session } from './session.js';
import { endSession } from './sessions.js';
import type { State } from './state.js';
import { WORK_PER_ENTRY } from './work-budget.js';

// An operator ends a session, and no lock passes on while its holder may be at work.
//
// Each of an SDK session's claims is evicted, as by a forced release, and the session ends when the last has left
// its queues. A ZooKeeper client cannot say that its work has ended. So it is cut off, and is told that its session
// has expired, while the session runs out.

/** No connection has it, so the session takes no more commands. */
const NO_EPOCH = -1;

export function evictSession(state: State, [, id, revokedBy]: EvictSessionCommand): void {
  const session = state.sessions.get(id);
  if (session === undefined || session.isEvicted) return;
  session.ending = ['revoked', revokedBy];
  state.dirty.touch(session);
  state.evictedSessions.add(session);
  if (!session.isZooKeeper) {
    continueEviction(state, session, WORK_PER_ENTRY);
  } else if (session.ephemerals.size === 0) {
    endSession(state, session);
  } else {
    session.epoch = NO_EPOCH;
    state.sessionDeadlines.set(session, Math.max(session.deadline as number, state.time + session.timeoutMs));
    state.listener.resumed(session);
  }
}

/** Evicts as many claims as one entry may, and ends the sessions that have none left. */
export function continueEvictions(state: State): void {
  let left = WORK_PER_ENTRY;
  for (const session of Array.from(state.evictedSessions).sort((a, b) => a.id - b.id))
    if (!session.isZooKeeper) left = continueEviction(state, session, left);
}

/** Whether a ZooKeeper client at this address may have been told that its session expired, while its znodes still stand. */
export function hasLingeringZnodes({ evictedSessions, endedSessions }: State, address: string): boolean {
  for (const sessions of [evictedSessions.values(), endedSessions.values()]) {
    for (const session of sessions) if (session.isZooKeeper && session.address === address) return true;
  }
  return false;
}

/** For each evicted session, where its untold claims begin. A node that starts over skips the told ones for nothing. */
const untold = new WeakMap<Session, Iterator<Claim, undefined>>();

/** Returns how much of the allowance is left. */
function continueEviction(state: State, session: Session, allowance: number): number {
  const claims = untold.get(session) ?? session.claims.values();
  untold.set(session, claims);
  const [, revokedBy = null] = session.ending ?? [];
  let left = allowance;
  while (left > 0) {
    const claim = claims.next().value;
    if (claim === undefined) break;
    if (claim.entry === null || claim.isEvicted) continue;
    left -= claim.entries().length;
    evictEntry(state, claim.entry, false, revokedBy);
  }
  for (const { entry } of session.claims.values()) if (entry !== null) return left;
  endSession(state, session);
  return left;
}
