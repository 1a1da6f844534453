import { describe, expect, test } from 'vitest';
import { ClaimState, DONE, Failure, Mode, Op, WatchScope } from '../../src/protocol/writes.js';
import { Cmd } from '../../src/state/commands.js';
import { contenderOf, findEntry } from '../../src/state/locks.js';
import { prepareRestore } from '../../src/state/restore.js';
import { evictionLeftMs } from '../../src/state/revoke.js';
import { Action, ANY_VERSION, Life } from '../../src/state/znodes/writes.js';
import { bytes, dump, NOW_MS, TestMachine } from './machine.js';

const TIMEOUT_MS = 4000;

/** A holder of `/a` with one waiter behind it. Both sessions stay alive as time passes. */
class Contest extends TestMachine {
  constructor(take = [Op.Acquire, '/a'], wait = [Op.Acquire, '/a']) {
    super(2);
    this.holder = this.open(TIMEOUT_MS, take === null ? 7 : 0);
    this.waiter = this.open();
    if (take === null)
      this.transact(this.holder, [Action.Create, '/a', null, null, Life.Persistent, false, 0]);
    else this.claim = this.write(this.holder, take).id;
    this.wait = wait;
    if (take !== null) this.queueUp();
  }

  static withZnode(name, life = Life.Ephemeral) {
    const contest = new Contest(null);
    contest.transact(contest.holder, [Action.Create, `/a/${name}`, bytes('me'), null, life, true, 0]);
    contest.znode = `/a/${name}0000000000`;
    contest.queueUp();
    return contest;
  }

  queueUp() {
    this.write(this.waiter, this.wait);
    [this.token, this.waiterToken] = Array.from(this.state.tree.get('/a').queue, ({ owner }) => owner.token);
  }

  evict(token = this.token, onlyIfWaiting = false) {
    let outcome;
    const observer = (_path, _token, given) => (outcome = given);
    this.state.evictions.observers.add(observer);
    this.apply([Cmd.Evict, '/a', token, onlyIfWaiting]);
    this.state.evictions.observers.delete(observer);
    return outcome;
  }

  live(ms) {
    for (let left = ms; left > 0; left -= 1000) {
      this.pass(Math.min(left, 1000));
      this.apply([Cmd.Renew, [this.holder, this.waiter]]);
    }
  }

  get hasPassedOn() {
    return this.notices.some(({ session, state }) => session === this.waiter && state === ClaimState.Held);
  }

  get holderClaims() {
    return Array.from(this.state.sessions.get(this.holder).claims.values(), ({ state }) => state);
  }

  fencedWrite() {
    return this.set(this.waiter, '/key', 'v', { fence: ['/a', this.token] });
  }
}

describe('an evicted SDK holder', () => {
  test('is told at once, and keeps its lock and fence until it withdraws', () => {
    const contest = new Contest();
    expect(contest.evict()).toBe('holder-told');
    expect(contest.notices).toMatchObject([{ session: contest.holder, state: ClaimState.Revoked }]);
    // A client that resumes is told this state.
    expect(contest.holderClaims).toEqual([ClaimState.Revoked]);
    expect(contest.fencedWrite()).toBeTypeOf('number');
    contest.write(contest.holder, [Op.Release, contest.claim]);
    expect(contest.hasPassedOn).toBe(false);
    expect(contest.write(contest.holder, [Op.Withdraw, contest.claim]).result).toBe(DONE);
    expect([contest.hasPassedOn, contest.holderClaims]).toEqual([true, []]);
    expect(contest.fencedWrite()[0]).toBe(Failure.Fenced);
  });

  test.each([
    ['has released, and its claim goes', true, []],
    ['has not heard, and its claim stays to tell it', false, [ClaimState.Revoked]],
  ])('loses the lock after one session timeout, across restarts, when it %s', (_, releases, claimsLeft) => {
    const contest = new Contest();
    contest.evict();
    contest.restart();
    if (releases) contest.write(contest.holder, [Op.Release, contest.claim]);
    contest.live(TIMEOUT_MS - 1000);
    expect(contest.evict()).toBe('holder-told');
    contest.restart();
    expect(evictionLeftMs(contest.state, findEntry(contest.state, '/a', contest.token))).toBe(1000);
    contest.live(1000);
    expect(contest.hasPassedOn).toBe(false);
    contest.live(1);
    expect(contest.hasPassedOn).toBe(true);
    contest.restart();
    expect(contest.holderClaims).toEqual(claimsLeft);
    expect(contest.state.tree.get('/a').queue.holder.owner.token).toBe(contest.waiterToken);
  });

  test.each([
    ['its session closes', ({ holder }) => [Cmd.Close, holder, 0]],
    ['the operator will not wait', ({ token }) => [Cmd.Revoke, '/a', token]],
  ])('loses the lock at once when %s', (_, command) => {
    const contest = new Contest();
    contest.evict();
    contest.write(contest.holder, [Op.Release, contest.claim]);
    contest.apply(command(contest));
    expect(contest.hasPassedOn).toBe(true);
    expect([...contest.state.evictions.all()]).toEqual([]);
  });

  test('keeps every name of a multi-lock, and shows as being released on each', () => {
    const contest = new Contest([Op.Acquire, ['/a', '/b'], true, null, Mode.Exclusive, 0, 0]);
    contest.evict();
    const entry = findEntry(contest.state, '/b', contest.token);
    expect([entry.holds, contenderOf(contest.state, entry)[8]]).toEqual([true, true]);
    contest.live(TIMEOUT_MS + 1);
    expect(findEntry(contest.state, '/b', contest.token)).toBe(null);
  });

  test('may still save the result of its runOnce, so that the work is not done again', () => {
    const once = [Op.Once, '/a', true];
    const contest = new Contest(once, once);
    contest.evict();
    expect(contest.write(contest.holder, [Op.Save, contest.claim, bytes('1'), 1000, 0]).result).toBe(DONE);
    expect(contest.notices.at(-1)).toMatchObject({ session: contest.waiter, state: ClaimState.Passed });
    expect([contest.hasPassedOn, contest.holderClaims]).toEqual([false, []]);
  });

  test("leads, for a leader's watchers, until the lock passes on", () => {
    const contest = new Contest();
    const leaders = [];
    contest.state.listener.leaderChanged = () =>
      leaders.push(contest.state.tree.get('/a').queue.holder?.owner.token);
    contest.write(contest.waiter, [Op.Watch, '/a', WatchScope.Leader]);
    contest.evict();
    contest.write(contest.waiter, [Op.Acquire, '/a']);
    contest.live(TIMEOUT_MS + 1);
    expect(leaders).toEqual([contest.token, contest.waiterToken]);
  });

  test('leaves nothing in a restored cluster', () => {
    const contest = new Contest();
    contest.evict();
    contest.restart();
    prepareRestore(contest.state, { backupWallMs: NOW_MS, wallMs: NOW_MS, clientsStopped: true });
    contest.restart();
    expect(dump(contest.state).filter(([key]) => !/^[an]/.test(key))).toEqual([]);
  });
});

describe('an evicted ZooKeeper holder', () => {
  test("is asked by Curator's revocation message, and keeps its znode until it deletes it", () => {
    const contest = Contest.withZnode('_c_1-lock-');
    expect(contest.evict()).toBe('holder-told');
    expect(Buffer.from(contest.state.tree.get(contest.znode).content.data).toString()).toBe('__REVOKE__');
    expect(contest.hasPassedOn).toBe(false);
    contest.transact(contest.holder, [Action.Delete, contest.znode, ANY_VERSION, false]);
    expect([contest.hasPassedOn, [...contest.state.evictions.all()]]).toEqual([true, []]);
  });

  test('of another recipe keeps its data, and loses its znode after one session timeout', () => {
    const contest = Contest.withZnode('__lock__');
    contest.evict();
    contest.restart();
    contest.live(TIMEOUT_MS);
    expect(Buffer.from(contest.state.tree.get(contest.znode).content.data).toString()).toBe('me');
    expect(contest.fencedWrite()).toBeTypeOf('number');
    contest.live(1);
    expect([contest.hasPassedOn, contest.state.tree.get(contest.znode)]).toEqual([true, undefined]);
  });

  test.each([false, true])(
    'that reads behind its own write lock is inside already (only if waiting: %s)',
    (onlyIfWaiting) => {
      const contest = Contest.withZnode('_c_1-__WRIT__');
      const reader = '/a/_c_2-__READ__0000000000';
      contest.transact(contest.holder, [Action.Create, reader, null, null, Life.Ephemeral, false, 0]);
      const outcome = contest.evict(contest.state.tree.get(reader).czxid, onlyIfWaiting);
      expect(outcome).toBe(onlyIfWaiting ? 'holder-spared' : 'holder-told');
      contest.restart();
      contest.transact(contest.holder, [Action.Delete, contest.znode, ANY_VERSION, false]);
      contest.live(TIMEOUT_MS);
      expect(contest.hasPassedOn).toBe(false);
      contest.live(1);
      expect(contest.hasPassedOn).toBe(!onlyIfWaiting);
    },
  );

  test("of a Curator semaphore's second permit is inside too", () => {
    const contest = Contest.withZnode('__lock__');
    const create = (path, life, isSequential) =>
      contest.transact(contest.holder, [Action.Create, path, null, null, life, isSequential, 0]);
    for (const path of ['/pool', '/pool/leases']) create(path, Life.Persistent, false);
    for (const id of [1, 2]) create(`/pool/leases/_c_${id}-lease-`, Life.Ephemeral, true);
    const permit = () => contest.state.tree.get('/pool/leases/_c_2-lease-0000000001');
    contest.apply([Cmd.Evict, '/pool/leases', permit().czxid, false]);
    contest.live(TIMEOUT_MS);
    expect(permit()).toBeDefined();
    contest.live(1);
    expect(permit()).toBeUndefined();
  });

  test('with a persistent znode has no session to wait for', () => {
    const contest = Contest.withZnode('__lock__', Life.Persistent);
    contest.evict();
    expect(contest.hasPassedOn).toBe(true);
  });
});

describe('the removal of a waiter', () => {
  test('takes it out of the queue at once', () => {
    const contest = new Contest();
    expect(contest.evict(contest.waiterToken, true)).toBe('waiter-removed');
    expect(contest.notices).toMatchObject([{ session: contest.waiter, state: ClaimState.Revoked }]);
    expect(contest.evict(contest.waiterToken, true)).toBe('absent');
  });

  test('spares one that has been granted the lock meanwhile', () => {
    const contest = new Contest();
    contest.write(contest.holder, [Op.Release, contest.claim]);
    const before = dump(contest.state);
    expect(contest.evict(contest.waiterToken, true)).toBe('holder-spared');
    expect(dump(contest.state)).toEqual(before);
  });
});
