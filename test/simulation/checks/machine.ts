import { decode } from '../../../src/protocol/codec.js';
import { allRecords } from '../../../src/state/records.js';
import type { Session } from '../../../src/state/session.js';
import type { State } from '../../../src/state/state.js';
import type { Life } from '../world/node.js';
import { MAX_RATE, type World } from '../world/world.js';
import type { ConsensusCheck } from './consensus.js';
import { spyOn } from './spy.js';

const ROUNDING_MS = 1e-3;

export interface KeyChange {
  readonly revision: number;
  readonly value: string | null;
  /** True time at which it was first applied anywhere. */
  readonly at: number;
}

interface Lease {
  readonly deadline: number | null;
  /** True time at which the entry that last renewed it was made, and that entry's term. */
  readonly renewedAt: number;
  readonly term: number;
  readonly lifeMs: number;
  readonly pid: number;
}

/** Cheap enough to compare at every entry, so that nodes which drift apart are stopped where they do. */
function summaryOf(state: State): number[] {
  const { clusterVersion, revision, time, dataBytes, sessions, tree, counts, barriers, gates } = state;
  const sizes = [sessions.size, tree.nodes.size, counts.entries, barriers.size, gates.size];
  return [revision, clusterVersion, time, dataBytes, ...sizes];
}

export function dump(state: State): string {
  return Array.from(allRecords(state), ([key, value]) => `  ${key} ${JSON.stringify(decode(value))}`).join(
    '\n',
  );
}

/** That all nodes go through the same states, and that the time in those states is never ahead of true time. */
export class MachineCheck {
  /** What really happened to each key, by its path. */
  readonly changes = new Map<string, KeyChange[]>();
  /** Told of each state when the first node reaches it, before any client can have heard. */
  onNewState: (state: State) => void = () => {};
  readonly #summaries: { readonly host: string; readonly summary: number[] }[] = [];
  readonly #leases = new Map<number, Lease>();
  /** The most that log time may be, less what the fastest clock has counted. */
  #timeCeiling = Infinity;

  constructor(
    private readonly world: World,
    private readonly consensus: ConsensusCheck,
  ) {}

  watch(life: Life): void {
    const { replica } = life;
    let counted = replica.state;
    let counts = { ...counted.counts };
    let changed: (readonly [path: string, change: KeyChange])[] = [];
    spyOn(replica.attachments, 'keysChanged', (_, revision, changes) => {
      for (const [path, value] of changes) {
        changed.push([
          path,
          { revision, value: value && Buffer.from(value).toString(), at: this.world.time.now },
        ]);
      }
    });
    spyOn(replica, 'raiseClusterVersion', () => {
      if (life.clock.state !== 'stopped') this.#compare(life.host, replica.log.appliedIndex, replica.state);
    });
    spyOn(replica, 'beginTerm', () => {
      if (life.clock.state !== 'stopped') this.#compare(life.host, replica.log.appliedIndex, replica.state);
    });
    // A node that dies while it applies an entry may have answered a client first, so that entry counts.
    const apply = replica.apply.bind(replica);
    replica.apply = (...entry) => {
      const isAlive = life.clock.state !== 'stopped';
      const result = apply(...entry);
      if (isAlive) applied();
      return result;
    };
    const applied = (): void => {
      const { state } = replica;
      const index = replica.log.appliedIndex;
      if (state !== counted) counts = { ...counts, expiries: 0, repeats: 0, gaps: 0, sweeps: 0 };
      if (this.#compare(life.host, index, state)) {
        for (const [path, change] of changed)
          this.changes.set(path, [...(this.changes.get(path) ?? []), change]);
        this.world.reach('request repeated', state.counts.repeats - counts.repeats);
        this.world.reach('request after a gap', state.counts.gaps - counts.gaps);
        this.world.reach('containers swept', state.counts.sweeps - counts.sweeps);
        this.#checkTime(index, state, state.counts.expiries - counts.expiries);
        this.onNewState(state);
      }
      if (changed.length > 0) changed = [];
      counted = state;
      Object.assign(counts, state.counts);
    };
  }

  /** Of the last entry that any node has applied to its state. */
  get newestIndex(): number {
    return Math.max(this.#summaries.length - 1, 0);
  }

  get newestRevision(): number {
    return this.#summaries.at(-1)?.summary[0] ?? 0;
  }

  /** The indexes at which the state may have been this one. */
  indexesOf(state: State): number[] {
    const wanted = summaryOf(state).join();
    return this.#summaries.flatMap(({ summary }, index) => (summary.join() === wanted ? [index] : []));
  }

  /** The true time at which the fastest clock could end this session; null if it has ended. */
  soonestExpiry({ id, deadline, lifeMs }: Session): number | null {
    const lease = this.#leases.get(id);
    if (lease === undefined) return null;
    // A later deadline than any that was seen comes from the entry that a node is applying right now.
    if ((deadline ?? 0) > (lease.deadline ?? Infinity))
      return this.consensus.committed[this.newestIndex + 1]!.at + lifeMs / MAX_RATE;
    return lease.renewedAt + lease.lifeMs / MAX_RATE;
  }

  /** A client believes in its session until this true time. No leader's clock may be able to end it sooner. */
  expectCovered(host: string, pid: number, believedUntil: number): void {
    const own = [...this.#leases.values()].filter((lease) => lease.pid === pid);
    const safeUntil = Math.max(...own.map(({ renewedAt, lifeMs }) => renewedAt + lifeMs / MAX_RATE));
    if (own.length === 0 || believedUntil <= safeUntil) return;
    this.world.fail(
      'deadline',
      `${host} trusts its session until ${believedUntil} ms, and it may expire at ${safeUntil}`,
    );
  }

  /** True if this node is the first to get there. */
  #compare(host: string, index: number, state: State): boolean {
    const summary = summaryOf(state);
    const first = this.#summaries[index];
    if (first === undefined) this.#summaries[index] = { host, summary };
    else if (first.summary.some((number, at) => number !== summary[at])) {
      const both = `${first.host} had ${first.summary.join()} and ${host} has ${summary.join()}`;
      this.world.fail('equal state', `at index ${index}, ${both}, with\n${dump(state)}`);
    }
    return first === undefined;
  }

  #checkTime(index: number, { time, sessions }: State, expiries: number): void {
    const { at, entry } = this.consensus.committed[index]!;
    const lead = time - MAX_RATE * at;
    if (lead > this.#timeCeiling + ROUNDING_MS) {
      this.world.fail(
        'log time',
        `entry ${index} is ${lead - this.#timeCeiling} ms ahead of the fastest clock`,
      );
    }
    this.#timeCeiling = Math.min(this.#timeCeiling, lead);

    let due = 0;
    for (const [id, { renewedAt, lifeMs, term }] of this.#leases) {
      if (sessions.has(id)) continue;
      this.#leases.delete(id);
      if (MAX_RATE * (at - renewedAt) + ROUNDING_MS >= lifeMs) due++;
      if (expiries > 0 && term !== entry.term) this.world.reach('expiry across an election');
    }
    if (expiries > due)
      this.world.fail('early expiry', `entry ${index} expires a session before its timeout`);
    this.world.reach('session expired', expiries);
    for (const { id, deadline, lifeMs, who } of sessions.values()) {
      // A new leader's first entry may add no time, so a renewal in it leaves the deadline where it was.
      if (this.#leases.get(id)?.deadline === deadline && deadline !== time + lifeMs) continue;
      this.#leases.set(id, { deadline, renewedAt: at, term: entry.term, lifeMs, pid: who[2] });
    }
  }
}
