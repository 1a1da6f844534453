import { spawnSync } from 'node:child_process';
import type { DriverKind } from './driver.js';
import type { Fault, Load } from './loads.js';
import { etcd, lockkeeper, postgres, redis, type Service, slowSyncs, zookeeper } from './services.js';

/** A service and the client that loads it. */
export interface Contestant {
  readonly id: string;
  readonly label: string;
  readonly start: () => Promise<Service>;
  readonly driver: DriverKind;
  /** All of them by default. */
  readonly loads?: readonly Load[];
  readonly faults?: readonly Fault[];
  /** Debian's. */
  readonly packages?: readonly string[];
  /** Under the spread load, before the first round. 3 by default. */
  readonly warmSeconds?: number;
  /** For a service that takes one request at a time on a connection: each task gets its own. */
  readonly maxConnections?: number;
}

const ALL_FAULTS = ['killed', 'frozen', 'stopped'] as const;
const CURATOR = ['zookeeper', 'libcurator-recipes-java', 'default-jdk-headless'];
/** Four JVMs on two cores take this long to compile their hot paths. */
const JVM_WARM_SECONDS = 30;
const NODE_WARM_SECONDS = 10;

export const OURS: readonly Contestant[] = [
  {
    id: 'lock',
    label: 'lockkeeper',
    start: lockkeeper,
    driver: 'lock',
    faults: ALL_FAULTS,
    warmSeconds: NODE_WARM_SECONDS,
  },
  {
    id: 'withLock',
    label: 'lockkeeper, withLock',
    start: lockkeeper,
    driver: 'withLock',
    warmSeconds: NODE_WARM_SECONDS,
  },
];

export const PEERS: readonly Contestant[] = [
  {
    id: 'tls',
    label: 'lockkeeper, TLS and keys',
    start: () => lockkeeper({ tls: true }),
    driver: 'lock',
    loads: ['spread'],
    warmSeconds: NODE_WARM_SECONDS,
  },
  {
    id: 'curator',
    label: 'lockkeeper, Curator',
    start: () => lockkeeper({ zookeeper: true }),
    driver: 'curator',
    packages: CURATOR,
    warmSeconds: JVM_WARM_SECONDS,
  },
  {
    id: 'zookeeper',
    label: 'ZooKeeper, Curator',
    start: zookeeper,
    driver: 'curator',
    faults: ALL_FAULTS,
    packages: CURATOR,
    warmSeconds: JVM_WARM_SECONDS,
  },
  {
    id: 'etcd',
    label: 'etcd, Go client',
    start: etcd,
    driver: 'etcd',
    faults: ALL_FAULTS,
    packages: ['etcd-server', 'golang-go', 'golang-etcd-server-dev'],
  },
  {
    id: 'redis',
    label: 'one Redis, no disk',
    start: () => redis(1, []),
    driver: 'redis',
    packages: ['redis-server'],
  },
  {
    id: 'redlock',
    label: 'Redlock, three synced',
    start: () => redis(3, ['--appendonly', 'yes', '--appendfsync', 'always']),
    driver: 'redis',
    packages: ['redis-server'],
  },
  {
    id: 'postgres',
    label: 'PostgreSQL lock table',
    start: postgres,
    driver: 'postgres',
    packages: ['postgresql'],
    maxConnections: 64,
  },
  {
    id: 'slow-lock',
    label: 'lockkeeper, slow syncs',
    start: () => lockkeeper({ env: slowSyncs() }),
    driver: 'lock',
    loads: ['spread'],
    packages: ['gcc', 'libc6-dev'],
    warmSeconds: NODE_WARM_SECONDS,
  },
  {
    id: 'slow-zookeeper',
    label: 'ZooKeeper, slow syncs',
    start: () => zookeeper(slowSyncs()),
    driver: 'curator',
    loads: ['spread'],
    packages: [...CURATOR, 'gcc', 'libc6-dev'],
    warmSeconds: JVM_WARM_SECONDS,
  },
];

/** A cluster that is already running. It is loaded, and never signalled. */
export function usersOwn(servers: string): Contestant[] {
  const start = async () => ({ servers: servers.replaceAll(' ', ''), pids: [], stop: async () => {} });
  return OURS.map((ours) => ({ ...ours, start, faults: [] }));
}

/** Null when it is not installed. */
export function packageVersion(name: string): string | null {
  const format = '--showformat=${db:Status-Status} ${Version}';
  const { stdout } = spawnSync('dpkg-query', ['--show', format, name], { encoding: 'utf8' });
  return /^installed (\S+)/.exec(stdout ?? '')?.[1] ?? null;
}
