import { type Access, FULL_ACCESS } from '../protocol/access.js';
import { upgradeNeeded } from '../protocol/cluster-version.js';
import { DeniedError, InvalidArgumentError, LimitError, UnavailableError } from '../protocol/errors.js';
import type { NodeComparison, SourceMark, ZnodeReport } from '../protocol/import.js';
import { covers, prefixToPath, quotePath, ROOT, toName, toPath } from '../protocol/names.js';
import type {
  GateChangeReport,
  GateReport,
  GrantReport,
  KeyReport,
  LockReport,
  ReleaseReport,
  ReportPage,
  SessionEndReport,
  SessionReport,
  UsageReport,
} from '../protocol/reports.js';
import type { DeletedCopy, ImportedNode, LoggedZnode } from '../state/commands.js';
import { isLasting, znodeReport } from '../state/copies.js';
import type { EvictOutcome } from '../state/evictions.js';
import { compareNode } from '../state/import.js';
import { findEntry } from '../state/locks.js';
import { evictionLeftMs } from '../state/revoke.js';
import { justAfter } from '../state/sorted-paths.js';
import type { TreeNode } from '../state/tree-node.js';
import type { State } from '../state/state.js';
import { isInside } from '../state/znodes/queue-rules.js';
import type { ReplicaApi } from '../replica/replica.js';
import type { Cancel } from '../replica/sessions.js';
import { isContended, isLock } from '../replica/path-index.js';
import type { StateReader } from '../replica/state-reader.js';
import { isAllowed, requireAccess } from './access.js';
import {
  isReadableKey,
  isVisibleLock,
  keyReport,
  lockReport,
  otherPathsOf,
  sessionReport,
} from './reports.js';
import { Search } from './search.js';
import { afterStall } from './stall-timeout.js';
import { usageReport } from './usage.js';

const QUORUM_TIMEOUT_MS = 5000;
const DEFAULT_ROWS = 200;
const MAX_ROWS = 1000;
/** A page also ends once it shows this many holders and waiters. */
const MAX_PAGE_CONTENDERS = 5000;

export interface ListRequest {
  /** A name. By default, all that the access key may see. */
  readonly prefix?: string;
  /** See `Search`. */
  readonly search?: string;
  readonly after?: string;
  readonly limit?: number;
  /** Only locks that somebody waits for. */
  readonly contended?: boolean;
  /** The caller asks again and again, so in a large tree new names may show late. Rows are still current. */
  readonly polling?: boolean;
}

export interface ReleaseManner {
  /** Pass the lock on at once, though its holder may still be at work. */
  readonly now?: boolean;
  /** The token is a waiter's. If it holds the lock by now, the call fails and changes nothing. */
  readonly waiter?: boolean;
}

function rowLimit({ limit = DEFAULT_ROWS }: ListRequest): number {
  return Math.max(1, Math.min(limit, MAX_ROWS));
}

/** The operators' door, behind the HTTP API. Reads are linearizable, and every call ends within a bounded time. */
export class Admin {
  constructor(
    private readonly replica: Pick<
      ReplicaApi,
      'sessions' | 'reader' | 'cluster' | 'name' | 'clock' | 'logger'
    >,
  ) {}

  locks(access: Access, request: ListRequest): Promise<ReportPage<LockReport>> {
    // Reporting a multi-lock walks its names.
    const weigh = ({ holders, waiters }: LockReport): number =>
      [...holders, ...waiters].reduce((sum, { otherNameCount = 0 }) => sum + 1 + otherNameCount / 100, 0);
    const search = new Search(request.search);
    const isListed = request.contended ? isContended : isLock;
    // An operator must find a lock to release it. Without access keys everyone is an admin, and passes no ACL.
    const passesAcls = access.role === 'admin' && access !== FULL_ACCESS;
    const label = `${passesAcls ? 'all' : 'visible'} ${request.contended ? 'contended' : 'locks'} ${search.text}`;
    const filter = (node: TreeNode, state: State, prefix: string): boolean =>
      isListed(node) && (passesAcls || isVisibleLock(state, node, prefix)) && search.findsLock(node);
    const report = (node: TreeNode, state: State): LockReport =>
      lockReport(state, node, access.prefix, search);
    return this.list(access, request, label, filter, report, weigh);
  }

  keys(access: Access, request: ListRequest): Promise<ReportPage<KeyReport>> {
    const search = new Search(request.search);
    const filter = (node: TreeNode, { tree }: State, prefix: string): boolean =>
      isReadableKey(node) && tree.worldMayFind(node, prefix) && search.findsPath(node.path);
    const report = (node: TreeNode, state: State): KeyReport => keyReport(state, node);
    return this.list(access, request, `keys ${search.text}`, filter, report, () => 0);
  }

  async sessions(access: Access, request: ListRequest): Promise<ReportPage<SessionReport>> {
    requireAccess(access, 'read');
    const { state } = await this.catchUp();
    const search = new Search(request.search);
    const matching = Array.from(state.sessions.values()).filter((session) => search.findsSession(session));
    const rest = matching.filter(({ id }) => id > Number(request.after ?? 0));
    const rows = rest.slice(0, rowLimit(request)).map((session) => sessionReport(state, session));
    return {
      rows,
      next: rest.length > rows.length ? (rows.at(-1)?.id ?? null) : null,
      total: matching.length,
    };
  }

  /**
   * Takes a lock from the holder or waiter with that token. A holder is told to stop, and keeps the lock until
   * it has; this call does not wait for that. At cluster version 1, every release is as with `now`.
   */
  async release(
    access: Access,
    name: string,
    token: number,
    manner: ReleaseManner = {},
  ): Promise<ReleaseReport> {
    const path = toPath(name);
    requireAccess(access, 'admin', path);
    const { state } = await this.catchUp();
    const { reader, sessions, logger } = this.replica;
    const absent = `${quotePath(path)} has no holder or waiter with token ${token}`;
    const spared = `token ${token} holds ${quotePath(path)} by now, so it was not removed as a waiter`;
    const entry = findEntry(state, path, token);
    if (entry === null) throw new InvalidArgumentError(absent);
    if (manner.waiter && isInside(entry)) throw new InvalidArgumentError(spared);
    const others = otherPathsOf(entry);
    if (!others.every((other) => isAllowed(access, 'admin', other))) {
      throw new DeniedError(
        `the access key ${JSON.stringify(access.name)} is confined to ${quotePath(access.prefix)}, and token ${token} is also for locks outside it`,
      );
    }
    const report = { name, token, otherNames: others.map((other) => toName(other)) };
    const now = (manner.now === true && !manner.waiter) || state.clusterVersion < 2;
    logger.warn({ key: access.name, lock: toName(path), token, now }, 'forcing a release');
    if (now) {
      const outcome = isInside(entry) ? 'released' : 'removed';
      await this.commit((done) => sessions.revoke(path, token, access.name, done));
      return { ...report, outcome };
    }
    const outcome = await this.commit<EvictOutcome | null>((done) =>
      sessions.evict(path, token, manner.waiter === true, access.name, done),
    );
    if (outcome === null)
      throw new UnavailableError('the release was made, but this node missed its outcome', true);
    if (outcome === 'absent') throw new InvalidArgumentError(absent);
    if (outcome === 'holder-spared') throw new InvalidArgumentError(spared);
    if (outcome === 'waiter-removed') return { ...report, outcome: 'removed' };
    const told = findEntry(reader.state, path, token);
    const leftMs = told && evictionLeftMs(reader.state, told);
    return { ...report, outcome: 'stopping', passesOnInMs: Math.round(leftMs ?? 0) };
  }

  async grant(access: Access, name: string, token: number): Promise<GrantReport> {
    const path = toPath(name);
    requireAccess(access, 'read', path);
    const { state } = await this.catchUp();
    const entry = findEntry(state, path, token);
    return { stands: entry !== null && isInside(entry) };
  }

  /** The closed gates, in the order of their paths. */
  async gates(access: Access, request: ListRequest): Promise<ReportPage<GateReport>> {
    const prefix = request.prefix ? prefixToPath(request.prefix) : access.prefix;
    requireAccess(access, 'read', prefix);
    const { gates } = (await this.catchUp()).state;
    const search = new Search(request.search);
    const limit = rowLimit(request);
    let total = 0;
    // The first paths of the page, and one more. Trimming as it fills keeps every sort small.
    let first: string[] = [];
    for (const path of gates.keys()) {
      if (!covers(prefix, path) || !search.findsPath(path)) continue;
      total++;
      if (path > (request.after ?? '')) first.push(path);
      if (first.length > 2 * MAX_ROWS) first = first.sort().slice(0, limit + 1);
    }
    const paths = first.sort().slice(0, limit);
    return {
      rows: paths.map((path) => ({ name: toName(path), waiterCount: gates.get(path)?.waiters.size ?? 0 })),
      next: first.length > limit ? (paths.at(-1) ?? null) : null,
      total,
    };
  }

  async setGate(access: Access, name: string, closed: boolean): Promise<GateChangeReport> {
    const path = toPath(name);
    requireAccess(access, 'write', path);
    const { state } = await this.catchUp();
    const { sessions, logger } = this.replica;
    if (state.gates.has(path) === closed) return { name, closed, changed: false };
    logger.warn({ key: access.name, gate: toName(path) }, closed ? 'closing a gate' : 'opening a gate');
    const refusal = await this.commit<string | null>((done) =>
      sessions.setGate(path, closed, access, ['lockkeeper gate', this.replica.name, 0], done),
    );
    if (refusal !== null) throw new LimitError(refusal);
    return { name, closed, changed: true };
  }

  /** An access key with a prefix sees only its own. */
  async usage(access: Access): Promise<UsageReport> {
    requireAccess(access, 'monitor', access.prefix);
    const report = usageReport(await this.upgradedState('Usage by access key'));
    if (access.prefix === ROOT) return report;
    return { cluster: null, accessKeys: report.accessKeys.filter(({ name }) => name === access.name) };
  }

  /**
   * Ends a session as safely as `release` takes a lock: its holders are told to stop, and it lasts until they have.
   * This call does not wait for that. With `now` it ends at once, which is all that cluster version 1 can do.
   */
  async evictSession(access: Access, id: number, now: boolean): Promise<SessionEndReport> {
    requireAccess(access, 'admin');
    const { sessions, logger } = this.replica;
    const state = now
      ? (await this.catchUp()).state
      : await this.upgradedState('Waiting for its holders to stop');
    const session = state.sessions.get(id);
    if (session === undefined) {
      const isLease = state.leases.byId.has(id);
      throw new InvalidArgumentError(
        isLease ? `${id} is a lease: release its lock by name and token` : `there is no session ${id}`,
      );
    }
    const [client] = session.who;
    logger.warn(
      { key: access.name, session: String(id), client, accessKey: session.accessKey, now },
      'ending a session',
    );
    await this.commit((done) =>
      now
        ? sessions.close(session, session.epoch, done, ['revoked', access.name])
        : sessions.evictSession(session, access.name, done),
    );
    const { sessions: live, time } = (await this.catchUp()).state;
    const left = live.get(id);
    if (left === undefined) return { id: String(id), outcome: 'ended' };
    // A close does nothing if a ZooKeeper session has moved to another connection meanwhile.
    if (now)
      throw new UnavailableError(`session ${id} moved to another connection, and was not ended: try again`);
    const leftMs = left.isZooKeeper ? (left.deadline as number) - time : left.timeoutMs;
    return { id: String(id), outcome: 'stopping', endsInMs: Math.max(0, Math.round(leftMs)) };
  }

  /** Ends a session at once, as if it had expired. */
  async endSession(id: number): Promise<void> {
    const session = (await this.catchUp()).state.sessions.get(id);
    if (session !== undefined)
      await this.commit((done) =>
        this.replica.sessions.close(session, session.epoch, done, ['expired', null]),
      );
  }

  /** Ends the pause after a restore. Gives whether there was one. */
  async endPause(access: Access): Promise<boolean> {
    requireAccess(access, 'admin');
    const { quietUntil, clusterVersion } = (await this.catchUp()).state;
    if (quietUntil === null) return false;
    const refusal = upgradeNeeded('Ending the pause', clusterVersion);
    if (refusal !== null) throw new InvalidArgumentError(refusal);
    this.replica.logger.warn({ key: access.name }, 'ending the pause after a restore');
    await this.commit((done) => this.replica.sessions.endPause(done));
    return true;
  }

  /** Creates those of the nodes that are absent. Parents come first, and the caller has checked every field. */
  async importNodes(access: Access, nodes: readonly ImportedNode[]): Promise<void> {
    requireAccess(access, 'admin');
    await this.commit((done) => this.replica.sessions.importNodes(nodes, access.name, done));
  }

  /** Compares each of an import's znodes with the tree, whatever their ACLs. */
  async compareNodes(access: Access, nodes: readonly ImportedNode[]): Promise<NodeComparison[]> {
    requireAccess(access, 'admin');
    const { state } = await this.catchUp();
    return nodes.map((node) => compareNode(state, node, state.shares.of(access.name)));
  }

  /** The lasting znodes at, under and above this path, whatever their ACLs. */
  async znodes(access: Access, top: string, request: ListRequest): Promise<ReportPage<ZnodeReport>> {
    await this.readForImport(access);
    const filter = (node: TreeNode): boolean =>
      isLasting(node) && (covers(top, node.path) || covers(node.path, top));
    return this.list(access, request, `znodes ${top}`, filter, znodeReport, ({ path }) => path.length / 200);
  }

  /** The current state, for an import to compare with. */
  async readForImport(access: Access): Promise<State> {
    requireAccess(access, 'admin');
    const { state } = await this.catchUp();
    const refusal = upgradeNeeded('This import', state.clusterVersion);
    if (refusal !== null) throw new InvalidArgumentError(refusal);
    return state;
  }

  /** Creates or updates copies of these znodes, whose fields the caller has checked. Gives the state after it. */
  async copyZnodes(
    access: Access,
    mark: SourceMark,
    recreate: boolean,
    znodes: readonly LoggedZnode[],
  ): Promise<State> {
    await this.readForImport(access);
    await this.commit((done) => this.replica.sessions.copyZnodes(mark, recreate, znodes, access.name, done));
    return this.readForImport(access);
  }

  /** Gives the state after it. */
  async deleteCopies(access: Access, mark: SourceMark, copies: readonly DeletedCopy[]): Promise<State> {
    await this.readForImport(access);
    await this.commit((done) => this.replica.sessions.deleteCopies(mark, copies, done));
    return this.readForImport(access);
  }

  private async list<Row>(
    access: Access,
    request: ListRequest,
    label: string,
    isListed: (node: TreeNode, state: State, prefix: string) => boolean,
    report: (node: TreeNode, state: State) => Row,
    weigh: (row: Row) => number,
  ): Promise<ReportPage<Row>> {
    const prefix = request.prefix ? prefixToPath(request.prefix) : access.prefix;
    requireAccess(access, 'read', prefix);
    const [, begun, after] = /^(\d+)(\/.*)$/s.exec(request.after ?? '') ?? [];
    if (request.after && after === undefined)
      throw new InvalidArgumentError('"after" must be the "next" of a page');
    const { state, indexes } = await this.catchUp();
    const filter = (node: TreeNode): boolean => isListed(node, state, prefix);

    const { paths, revision } = await indexes.get({
      prefix,
      label,
      filter,
      minRevision: begun === undefined ? state.revision : Number(begun),
      polling: request.polling,
    });
    const rows: Row[] = [];
    let weight = 0;
    let last = '';
    for (const path of paths.under(prefix, after === undefined ? '' : justAfter(after))) {
      if (rows.length >= rowLimit(request) || weight >= MAX_PAGE_CONTENDERS) {
        return { rows, next: `${begun ?? revision}${last}`, total: paths.size };
      }
      const node = state.tree.get(path);
      if (node === undefined || !filter(node)) continue;
      const row = report(node, state);
      rows.push(row);
      weight += weigh(row);
      last = path;
    }
    return { rows, next: null, total: paths.size };
  }

  /** A new cluster raises its version just after its first entry, which a read barrier alone may not have seen. */
  private async upgradedState(feature: string): Promise<State> {
    const { reader, sessions } = this.replica;
    if (reader.state.clusterVersion < 2)
      await this.withinTimeout(false, (done) => sessions.leases.learnVersion(done));
    const { state } = await this.catchUp();
    const refusal = upgradeNeeded(feature, state.clusterVersion);
    if (refusal !== null) throw new InvalidArgumentError(refusal);
    return state;
  }

  /** Gives the state as it is at the barrier. A snapshot may empty the node's own before the caller goes on. */
  catchUp(): Promise<Pick<StateReader, 'state' | 'indexes'>> {
    const { reader } = this.replica;
    return this.withinTimeout(false, (done) =>
      reader.reads.wait(() => done({ state: reader.state, indexes: reader.indexes })),
    );
  }

  private commit<T = void>(propose: (done: (result: T) => void) => Cancel): Promise<T> {
    return this.withinTimeout(true, propose);
  }

  private withinTimeout<T = void>(
    isWrite: boolean,
    begin: (done: (result: T) => void) => Cancel,
  ): Promise<T> {
    const { cluster, name } = this.replica;
    return new Promise((resolve, reject) => {
      const cancel = begin((result) => {
        timer.cancel();
        resolve(result);
      });
      const timer = afterStall(this.replica, QUORUM_TIMEOUT_MS, () => {
        cancel();
        reject(
          new UnavailableError(
            `${name} reached no quorum: ${cluster.view.unavailableReason ?? 'no answer came'}`,
            isWrite,
          ),
        );
      });
    });
  }
}
