import { expect, test } from 'vitest';
import { FULL_ACCESS } from '../../src/protocol/access.js';
import { CreateFlag } from '../../src/doors/zookeeper/wire/codes.js';
import { type ClusterSettings, MemoryCluster } from '../support/memory-cluster.js';
import * as zk from './zookeeper/support/requests.js';
import { scenario } from './zookeeper/support/scenario.js';

const TIMEOUT_MS = 10_000;

async function setUp(settings: ClusterSettings = { nodes: 1 }) {
  const cluster = await MemoryCluster.start(settings);
  const [holder, rival] = [await cluster.connect({ sessionTimeoutMs: TIMEOUT_MS }), await cluster.connect()];
  const id = Number(holder.sessionId);
  const lock = await cluster.run(holder.lock('job'));
  const seen = { isPassedOn: false };
  void rival.lock('job').then(() => (seen.isPassedOn = true));
  const end = (now = false, access = FULL_ACCESS) =>
    cluster.run(cluster.leader.doors.admin.evictSession(access, id, now));
  const isOpen = () => cluster.leader.replica.state.sessions.has(id);
  return { cluster, holder, id, lock, seen, end, isOpen };
}

test('a session that is ended keeps its locks until their holders have stopped, and no longer', async () => {
  const { cluster, holder, id, lock, seen, end, isOpen } = await setUp();
  expect(await end()).toMatchObject({ outcome: 'stopping', endsInMs: TIMEOUT_MS });
  await cluster.advance(TIMEOUT_MS - 1000);
  expect(lock.signal.reason).toMatchObject({ reason: 'revoked' });
  expect((await cluster.run(cluster.leader.doors.admin.sessions(FULL_ACCESS, {}))).rows[0].stopping).toBe(
    true,
  );
  expect(seen.isPassedOn).toBe(false);

  // It is granted in the client's next session.
  const later = holder.lock('other');
  await cluster.advance(100);
  await cluster.run(lock.release());
  await cluster.until(() => seen.isPassedOn && !isOpen(), 300);
  (await cluster.run(later)).assertHeld();
  expect(Number(holder.sessionId)).toBeGreaterThan(id);
});

test.each([0, 500])('meanwhile a tryLock of %i ms does not call a free lock busy', async (timeoutMs) => {
  const { cluster, holder, end } = await setUp();
  await end();
  await expect(cluster.run(holder.tryLock('free', { timeoutMs }))).rejects.toMatchObject({
    code: 'LIMIT',
    message: expect.stringContaining('an operator is ending this session'),
  });
});

test('a holder that ignores it loses the session after one timeout, which a repeat and a restart do not extend', async () => {
  const { cluster, seen, end, isOpen } = await setUp({ nodes: 1, tuning: { checkpointEntries: 4 } });
  await end();
  await cluster.advance(TIMEOUT_MS / 2);
  cluster.kill(cluster.leader);
  await cluster.startNode('n1');
  await cluster.ready();
  await end();
  await cluster.advance(TIMEOUT_MS / 2 - 500);
  expect(seen.isPassedOn).toBe(false);
  await cluster.until(() => seen.isPassedOn && !isOpen(), 2000);
});

test('a session with thousands of holds is told of them a part at a time', async () => {
  const { cluster, holder, end } = await setUp();
  const locks = await cluster.run(
    Promise.all(Array.from({ length: 4500 }, (_, at) => holder.lock(`leak/${at}`))),
  );
  const { state } = cluster.leader.replica;
  const counts = new Set<number>();
  void end();
  await cluster.until(
    () => counts.add([...state.evictions.all()].length) && locks.at(-1)!.signal.aborted,
    1000,
  );
  expect([...counts]).toEqual([0, 2000, 4000, 4501]);
});

test('with `now` it ends at once, and one that holds nothing always does', async () => {
  const { cluster, holder, seen, end } = await setUp();
  expect(await end(true)).toMatchObject({ outcome: 'ended' });
  await cluster.until(() => seen.isPassedOn && holder.state === 'connected', 1000);
  await expect(end()).rejects.toThrow('there is no session');
  const idle = cluster.leader.doors.admin.evictSession(FULL_ACCESS, Number(holder.sessionId), false);
  expect(await cluster.run(idle)).toMatchObject({ outcome: 'ended' });
});

test('it takes an admin without a prefix, and at cluster version 1 it takes `now`', async () => {
  const { end } = await setUp({ nodes: 1, versions: { oldest: 1, newest: 1 } });
  await expect(end(true, { ...FULL_ACCESS, prefix: '/job' })).rejects.toMatchObject({ code: 'DENIED' });
  await expect(end()).rejects.toThrow('finish-upgrade');
  expect(await end(true)).toMatchObject({ outcome: 'ended' });
});

scenario(
  'a ZooKeeper client is told that its session has expired a whole timeout before its lock passes on',
  async (world) => {
    const [client, sdk] = [await world.client(), await world.sdk()];
    await client.callAll([zk.create('/job'), zk.create('/job/lock-', CreateFlag.EphemeralSequential)]);
    const { sessionId, timeoutMs } = client.ticket!;
    await world.sleep(timeoutMs / 3 - 10);
    const startedAt = world.now;
    await world.leader.doors.admin.evictSession(FULL_ACCESS, sessionId, false);
    expect((await world.client(client.ticket!)).ticket!.timeoutMs).toBe(0);
    expect(client.isClosed).toBe(true);
    await sdk.lock('job');
    expect((world.now - startedAt) / timeoutMs).toSatisfy((part) => part >= 1 && part < 1.3);
  },
);

scenario(
  "a ZooKeeper client gets no new session while its old one's znodes stand, since recipes would take them for their own",
  { nodes: 3 },
  async (world) => {
    const first = await world.client({ remote: '10.0.0.2:4000' });
    await first.callAll([zk.create('/job'), zk.create('/job/a__lock__', CreateFlag.EphemeralSequential)]);
    const client = await world.client({ ...first.ticket, remote: '10.0.0.1:5000' });
    await world.leader.doors.admin.evictSession(FULL_ACCESS, client.ticket!.sessionId, false);
    const isStanding = () => world.leader.replica.state.tree.get('/job/a__lock__0000000000') !== undefined;
    const [node] = world.followers;
    await world.client({ node, remote: '10.0.0.2:5000' });
    expect(isStanding()).toBe(true);
    await world.sleep(client.ticket!.timeoutMs / 2);
    expect((await world.client({ node, remote: '10.0.0.1:5001' })).ticket!.timeoutMs).toBeGreaterThan(0);
    expect(isStanding()).toBe(false);
  },
);
