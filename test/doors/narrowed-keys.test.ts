import { expect, test } from 'vitest';
import { CreateFlag } from '../../src/doors/zookeeper/wire/codes.js';
import { type Access, FULL_ACCESS } from '../../src/protocol/access.js';
import { DeniedError } from '../../src/protocol/errors.js';
import { MemoryCluster } from '../support/memory-cluster.js';
import * as zk from './zookeeper/support/requests.js';
import { scenario, type World } from './zookeeper/support/scenario.js';

/** A client whose key can be changed. A node then closes its connection, as it does when the key file changes. */
async function setUp() {
  const cluster = await MemoryCluster.start({ nodes: 1 });
  const access: Access = { name: 'app', role: 'write', prefix: '/' };
  const [client, rival] = [await cluster.connect({ access }), await cluster.connect()];
  const narrow = (change: Partial<Access>) => {
    Object.assign(access, change);
    cluster.cut(client);
  };
  return { cluster, client, rival, narrow };
}

test.each([{ prefix: '/team' }, { role: 'read' as const }])(
  'a holder whose key is narrowed to %o is told at once, and its lock passes on later',
  async (change) => {
    const { cluster, client, rival, narrow } = await setUp();
    const lock = await cluster.run(client.lock('job'));
    narrow(change);
    await cluster.until(() => lock.signal.aborted, 1000);
    expect(await cluster.run(rival.tryLock('job'))).toBeNull();
    await cluster.run(rival.lock('job', { timeoutMs: 12_000 }));
  },
);

test('a runOnce whose key is narrowed while it works stores nothing', async () => {
  const { cluster, client, rival, narrow } = await setUp();
  const work = async () => {
    narrow({ prefix: '/team' });
    await new Promise<void>((resolve) => cluster.time.after(500, resolve));
    return 'secret';
  };
  await expect(cluster.run(client.runOnce('report', { ttlMs: 60_000 }, work))).rejects.toThrow();
  expect(await cluster.run(rival.get('report'))).toBeFalsy();
});

test('a watch that its key no longer covers fails, and the locks that it still covers are kept', async () => {
  const { cluster, client, narrow } = await setUp();
  const lock = await cluster.run(client.lock('team/job'));
  const changes = client.watch('other')[Symbol.asyncIterator]();
  await cluster.run(changes.next());
  narrow({ prefix: '/team' });
  expect((await cluster.run(changes.next())).value).toEqual({ type: 'reset' });
  await expect(cluster.run(changes.next())).rejects.toThrow(DeniedError);
  await cluster.advance(20_000);
  expect(lock.signal.aborted).toBe(false);
});

test('observing an election that the key no longer covers fails', async () => {
  const { cluster, client, narrow } = await setUp();
  const leaders = client.leader('other')[Symbol.asyncIterator]();
  await cluster.run(leaders.next());
  narrow({ prefix: '/team' });
  await expect(cluster.run(leaders.next())).rejects.toThrow(DeniedError);
});

const NARROW: Access = { name: 'app', role: 'write', prefix: '/team' };
const READ_ALL: Access = { name: 'anonymous', role: 'read', prefix: '/' };

/** Holds `/job`, and then reconnects as a ZooKeeper client does, for a minute or until it is told it has expired. */
async function reconnectWith(world: World, key: Access | null, anonymous: Access | null, logsIn = true) {
  const first = await world.client({ admission: { anonymous: FULL_ACCESS, authenticate: () => null } });
  await first.call(zk.create('/job', CreateFlag.Ephemeral));
  first.disconnect();
  const nodes = world.cluster.running;
  const isHeld = () => world.leader.replica.state.tree.nodes.has('/job');
  for (let attempt = 0, end = world.now + 60_000; world.now < end; attempt++) {
    const admission = { anonymous, authenticate: () => key };
    const client = await world.client({ admission, ...first.ticket, node: nodes[attempt % nodes.length] });
    if (client.ticket.timeoutMs === 0) {
      const wasHeld = isHeld();
      await world.sleep(8000);
      return { wasToldFirst: wasHeld, isHeld: isHeld() };
    }
    if (logsIn) await client.call(zk.auth('app:key'));
    for (let waited = 0; waited < (logsIn ? 3000 : 500) && !client.isClosed; waited += 100)
      await world.sleep(100);
    client.disconnect();
  }
  return { isHeld: isHeld() };
}

for (const [what, key, anonymous, logsIn] of [
  ['was removed', null, null, true],
  ['was narrowed', NARROW, null, true],
  ['was removed where anonymous clients may read', null, READ_ALL, true],
  ['is never shown again', null, null, false],
] as const) {
  scenario(
    `a ZooKeeper holder whose key ${what} cannot keep its lock by reconnecting`,
    { nodes: 3 },
    async (world) => {
      expect(await reconnectWith(world, key, anonymous, logsIn)).toEqual({
        wasToldFirst: true,
        isHeld: false,
      });
    },
  );
}

scenario(
  'a ZooKeeper holder whose key still stands keeps its lock through any number of reconnects',
  async (world) => {
    expect(await reconnectWith(world, FULL_ACCESS, null)).toEqual({ isHeld: true });
  },
);

scenario(
  'a ZooKeeper watch that its key no longer covers fires, whether or not its znode exists',
  async (world) => {
    await (await world.client()).call(zk.create('/other'));
    const client = await world.client({ admission: { anonymous: NARROW, authenticate: () => null } });
    const watched = { data: ['/other'], exist: ['/none', '/team/none'], child: ['/other'], recursive: ['/'] };
    await client.call(zk.setWatches(0, watched));
    expect(client.heard).toEqual([
      'DataChanged /other',
      'DataChanged /none',
      'ChildrenChanged /other',
      'DataChanged /',
      'reply 1',
    ]);
  },
);

scenario(
  "a ZooKeeper client whose key is narrowed does not meet its old session's znodes in its new one",
  { nodes: 3 },
  async (world) => {
    const first = await world.client();
    await first.callAll(['/job', '/team'].map((path) => zk.create(path, CreateFlag.Ephemeral)));
    first.disconnect();
    const admission = { anonymous: NARROW, authenticate: () => null };
    const resumed = await world.client({ admission, ...first.ticket });
    await resumed.call(zk.auth('app:key'));
    await world.sleep(2500);
    expect((await world.client({ admission, ...first.ticket })).ticket.timeoutMs).toBe(0);
    await world.client({ admission, node: world.followers[0] });
    expect(world.leader.replica.state.tree.nodes.has('/team')).toBe(false);
  },
);
