import type { State } from '../../src/state/state.js';
import { Kind, type TreeNode } from '../../src/state/tree-node.js';
import { dump } from './checks/machine.js';
import type { Scene } from './faults/scene.js';
import type { ClientPlan } from './schedule.js';
import { BULK_KEYS } from './workload/bulk-steps.js';
import { readAll, remove } from './workload/key-steps.js';
import { setGate } from './workload/meeting-steps.js';
import { HOT_KEY, KEYS, LINKED_KEYS } from './workload/names.js';
import { SdkActor } from './workload/sdk-actor.js';
import { readLinked } from './workload/transaction-steps.js';
import type { Node } from './world/node.js';

/** Far above what any step of the ending needs: a long queue of long holds, behind a dead session. */
const PATIENCE_MS = 40_000;
/** The longest session timeout, with ZooKeeper's grace and time for an election. */
const EXPIRY_MS = 6000;
/** A lease's caller that has gone keeps its place for ten seconds, and may then hold the lock for as long. */
const LEASE_EXPIRY_MS = 25_000;
/** From a caller to a follower, and on to the leader, on the slowest network. */
const SLOW_HOPS_MS = 1000;
const POLL_MS = 25;
const AUDITOR: ClientPlan = {
  key: 'admin',
  role: 'worker',
  kind: 'listed',
  sessionTimeoutMs: 3000,
  tasks: [],
};

/** With the faults lifted and only a majority running, everything must come to a clean end. */
export async function expectCleanEnding(scene: Scene): Promise<void> {
  const { world, cluster, crowd, equalState } = scene;
  const state = (): State | undefined => cluster.leader?.life?.replica.state;
  const running = () =>
    cluster.nodes.filter((node) => node.life && cluster.members.some(({ name }) => name === node.name));

  async function eventually(
    check: string,
    limitMs: number,
    isDone: () => boolean,
    detail = () => '',
  ): Promise<void> {
    for (const endsAt = world.time.now + limitMs; !isDone(); await world.runUntil(() => false, POLL_MS)) {
      const known = state();
      if (world.time.now >= endsAt)
        world.fail(
          check,
          `not after ${limitMs} ms. ${detail()}\n${known ? dump(known) : 'There is no leader.'}`,
        );
    }
  }

  const leaseMs = world.schedule.clients.some(({ kind }) => kind === 'http') ? LEASE_EXPIRY_MS : 0;
  leaveMinorityDown(scene);
  const auditor = new SdkActor(scene, 'auditor', AUDITOR);
  const isServed = () => crowd.living.every(({ doing }) => doing.size === 0);
  let isAudited = false;
  auditor.spawn(audit(auditor, isServed).then(() => (isAudited = true)));
  const waiting = () =>
    crowd.living.flatMap(({ host, doing }) =>
      [...doing].map(([task, kind]) => `${host}.${task} is in ${kind}.`),
    );
  await eventually(
    'every waiter is served',
    PATIENCE_MS + 2 * leaseMs,
    () => isAudited,
    () => waiting().join(' '),
  );

  // The living are still connected, so this also finds an entry that its own client has forgotten.
  const hasNoClaims = ({ counts, sessions }: State) =>
    counts.entries === 0 && [...sessions.values()].every(({ claims }) => claims.size === 0);
  await eventually(
    'no hold or wait is left',
    EXPIRY_MS + leaseMs,
    () => state() !== undefined && hasNoClaims(state()!),
  );
  await eventually('watchers catch up', EXPIRY_MS, () => crowd.living.every((actor) => actor.isUpToDate));

  const actors = [...crowd.living, auditor];
  for (const actor of actors) actor.spawn(actor.close());
  const isEmpty = ({ sessions, leases, tree, gates }: State) =>
    sessions.size + leases.size === 0 && gates.size === 0 && ![...tree.nodes.values()].some(isLeftOver);
  await eventually('nothing is left behind', EXPIRY_MS, () => state() !== undefined && isEmpty(state()!));
  const busy = () =>
    actors.filter(
      (actor) =>
        actor.clock.timers > 0 || cluster.network.socketsWhere(({ process }) => process === actor).length > 0,
    );
  await eventually(
    'a closed client keeps no timer or socket',
    EXPIRY_MS,
    () => busy().length === 0,
    () =>
      busy()
        .map(({ host }) => host)
        .join(),
  );

  // The log goes on ticking while the ids of ended leases are remembered.
  const { commitIndex } = cluster;
  const isCaughtUp = ({ life }: Node) =>
    life!.replica.log.isReady && life!.replica.log.appliedIndex >= commitIndex;
  const report = () =>
    running().map(
      ({ name, life }) =>
        `${name} at ${life!.replica.log.appliedIndex}: ${life!.replica.log.view.unavailableReason}.`,
    );
  await eventually(
    'every running member catches up',
    // What was sent on a narrow link still arrives slowly after that fault is lifted.
    EXPIRY_MS + cluster.network.backlogMs,
    () => running().every(isCaughtUp),
    () => report().join(' '),
  );
  for (const { life } of running()) equalState.sampleNode(life!);
}

/** As in ZooKeeper, a container whose maker died before giving it a child stays, and so do its parents. */
function isLeftOver({ path, content, sequence, childNodes }: TreeNode): boolean {
  const isUnusedContainer = content?.kind === Kind.Container && sequence === 0;
  return !path.startsWith('/zookeeper') && childNodes === 0 && !isUnusedContainer;
}

function leaveMinorityDown({ world, cluster, availability }: Scene): void {
  const down: Node[] = [];
  for (const node of cluster.inService) cluster.revive(node);
  while (down.length < world.schedule.leftDown) {
    const node = world.random.pick([...cluster.inService]);
    if (!cluster.canSpare([...down, node])) break;
    down.push(node);
    cluster.inService.delete(node);
    node.crash(world.random.pick(['killed', 'power']));
    availability.disturbed(null, down.length === 1);
    world.reach('ended with a node down');
  }
}

/** A newcomer lets the gate's waiters go, and then reads and removes what the others wrote. */
async function audit(auditor: SdkActor, isServed: () => boolean): Promise<void> {
  async function insist(work: () => Promise<unknown>): Promise<void> {
    while (
      !(await work().then(
        () => true,
        (error) => auditor.excuse(error),
      ))
    );
  }
  await insist(() => auditor.connect());
  for (let isLast = false; !isLast; ) {
    isLast = isServed();
    await insist(() => setGate(auditor, 'open'));
    if (!isLast) await auditor.sleep(100);
  }
  // A write whose caller has given up may still be on a slow link, and must land before the keys are deleted.
  if (auditor.stage.world.schedule.faults.some(({ kind }) => kind === 'slowNetwork'))
    await auditor.sleep(SLOW_HOPS_MS);
  await insist(() => readAll(auditor));
  const keys = auditor.stage.world.schedule.bulkBytes > 0 ? [...KEYS, ...BULK_KEYS] : KEYS;
  await insist(() => Promise.all(keys.map((key) => remove(auditor, key))));
  const { world, machine } = auditor.stage;
  if (LINKED_KEYS.some((key) => machine.changes.has(world.pathOf(key)))) {
    await insist(() => readLinked(auditor, LINKED_KEYS));
    await insist(() => auditor.client.commit(LINKED_KEYS.map((key) => ({ delete: key }))));
  }
  if (auditor.stage.handoff.grants.length > 0) await insist(() => auditor.client.delete(HOT_KEY));
}
