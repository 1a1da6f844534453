import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { type Access, keyFileHint, type Role } from '../../protocol/access.js';
import { addressOf } from '../../protocol/address.js';
import { DeniedError, LockkeeperError, messageOf, UnavailableError } from '../../protocol/errors.js';
import { systemClock } from '../../protocol/clock.js';
import { type Logger, throttled } from '../../protocol/logger.js';
import type { Doors } from '../../doors/doors.js';
import type { Replica } from '../../replica/replica.js';
import type { History } from '../history/history.js';
import { remoteOf } from '../listener.js';
import type { NodeHealth } from '../node-health.js';
import { AnswerBudget, HttpError, protect, sendJson, sendRefusal } from './answers.js';
import { backupRoute } from './backup-route.js';
import { clusterRoutes } from './cluster-routes.js';
import { isDashboardFile, sendDashboardFile } from './dashboard-files.js';
import { historyRoute } from './history-route.js';
import { importRoutes } from './import-route.js';
import { isBrowserAgent } from './input.js';
import { keyRoutes } from './key-routes.js';
import { leaseRoutes } from './lease-routes.js';
import { monitoringRoutes } from './monitoring-routes.js';
import type { HttpCall, Route } from './route.js';
import { stateRoutes } from './state-routes.js';

export interface HttpOptions {
  readonly replica: Replica;
  readonly doors: Doors;
  readonly history: History | null;
  /**
   * Null for a missing or wrong key. A node without keys gives everyone full access. A socket that is given is
   * closed if its key is removed or changed.
   */
  readonly authenticate: (key: string | undefined, socket?: Socket) => Access | null;
  /** Why a request is taken for the work of somebody else's web page, or null. */
  readonly refuseWebRequest: (request: IncomingMessage) => string | null;
  readonly logger: Logger;
  readonly health: NodeHealth;
}

/** Counted for each key, so that a flood from one cannot keep an operator out. */
const MAX_CALLS_IN_FLIGHT = 64;

export const PROBE_PATHS: readonly string[] = ['/health', '/ready'];
/** All that these roles may ask for. Any other route is closed to them, whatever it checks itself. */
const PATHS_BY_ROLE: Partial<Record<Role, readonly string[]>> = {
  monitor: ['/api/status', '/api/activity', '/api/usage', '/metrics', '/api/access', '/api/openapi.json'],
  backup: ['/api/backup', '/api/status', '/api/access', '/api/openapi.json'],
};
const PATH_WITH_ID = /^(\/api\/(?:leases|members)\/)([^/]*)(\/renew)?$/;

/** The probes, the metrics, the dashboard and the API. */
export function createHttpHandler(options: HttpOptions): RequestListener {
  const handler = new Handler(options);
  return (request, response) => void handler.handle(request, response);
}

/**
 * Over plain HTTP beyond loopback, a browser does not say which site made it send a GET. What another
 * site cannot do is add a header.
 */
function mayBeForged({ headers }: IncomingMessage): boolean {
  const proof = headers['sec-fetch-site'] ?? headers.authorization ?? headers['x-requested-with'];
  return proof === undefined && isBrowserAgent(headers);
}

function assertOpenToRole({ name, role }: Access, path: string): void {
  const paths = PATHS_BY_ROLE[role];
  if (paths === undefined || paths.includes(path)) return;
  throw new DeniedError(
    `the access key ${JSON.stringify(name)} has the role ${role}, which allows only ${paths.join(', ')}`,
  );
}

function wrongMethod(path: string, methods: readonly string[]): HttpError {
  const allow = methods.join(', ');
  return new HttpError(405, 'INVALID_ARGUMENT', `${path} takes ${allow}`, { allow });
}

const NO_ACCESS_KEY =
  'this needs an access key: set LOCKKEEPER_ACCESS_KEY, or send the header "Authorization: Bearer KEY"';

function accessKeyOf({ headers }: IncomingMessage): string | undefined {
  return /^Bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1];
}

/** Every route that needs an access key. */
export function apiRoutes({
  replica,
  doors,
  history,
  logger,
  health,
}: Pick<HttpOptions, 'replica' | 'doors' | 'history' | 'logger' | 'health'>): Route[] {
  return [
    ...leaseRoutes(doors),
    ...keyRoutes(doors),
    ...stateRoutes(doors.admin),
    historyRoute(history, doors.admin, replica),
    ...clusterRoutes(replica.log, logger),
    ...monitoringRoutes(replica, health),
    backupRoute(replica, logger),
    ...importRoutes(doors.admin, logger),
    // Its schemas and their converter take memory, which a node that nobody asks can save.
    { method: 'GET', path: '/api/openapi.json', serve: async () => (await import('./openapi.js')).OPENAPI },
  ];
}

class Handler {
  private readonly routesByPath = new Map<string, Route[]>();
  private readonly callsInFlight = new Map<string, number>();
  private readonly answers = new AnswerBudget();
  private readonly refusals: Logger;

  constructor(private readonly options: HttpOptions) {
    this.refusals = throttled(options.logger, systemClock);
    for (const route of apiRoutes(options))
      this.routesByPath.set(route.path, [...(this.routesByPath.get(route.path) ?? []), route]);
  }

  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { url = '', method } = request;
    const mark = url.indexOf('?');
    const [sentPath, query] = mark < 0 ? [url, ''] : [url.slice(0, mark), url.slice(mark + 1)];
    const [, head, id = '', tail = ''] = PATH_WITH_ID.exec(sentPath) ?? [];
    // A lease's id is a secret, so only this form of the path may reach a message or the log.
    const path = head === undefined ? sentPath : `${head}{id}${tail}`;
    const routes = this.routesByPath.get(path);
    const route = routes?.find((each) => each.method === method);
    if (!route?.isOfDoor) protect(response);
    try {
      // A balancer's health check has a Host of the balancer's choosing, and a probe tells no secret.
      const isProbe = PROBE_PATHS.includes(path);
      if (!isProbe) this.assertNotFromOtherPage(request);
      if (routes === undefined && (isProbe || isDashboardFile(path)))
        return await this.serveAnyone(request, response, path);
      // A change may wait long, for a lock or for its own body, and must not be made once its key is revoked.
      const access = this.identify(request, method === 'GET' ? undefined : request.socket);
      if (routes === undefined) throw new HttpError(404, 'INVALID_ARGUMENT', 'there is nothing at this path');
      if (route === undefined)
        throw wrongMethod(
          path,
          routes.map((each) => each.method),
        );
      assertOpenToRole(access, path);
      this.assertMeantCluster(request);
      const call = { request, response, access, query, id, incidents: this.options.replica.incidents };
      await (route.isOfDoor ? route.serve(call) : this.serve(route, call));
    } catch (error) {
      this.noteIfLimit(request, path, query, error);
      this.fail(response, path, error);
    }
  }

  private async serveAnyone(request: IncomingMessage, response: ServerResponse, path: string): Promise<void> {
    if (request.method !== 'GET' && request.method !== 'HEAD') throw wrongMethod(path, ['GET', 'HEAD']);
    if (path === '/health') return sendJson(response, 200, { alive: true });
    if (path !== '/ready') return sendDashboardFile(response, path);
    const { log } = this.options.replica;
    if (log.isReady) return sendJson(response, 200, { ready: true });
    // The reason names members and addresses, which are not for those without a key.
    const mayKnow = this.accessOf(request) !== null && this.options.refuseWebRequest(request) === null;
    const reason = mayKnow ? log.view.unavailableReason : null;
    throw new UnavailableError(reason ?? 'this node is not a caught-up voter in a quorum');
  }

  private assertNotFromOtherPage(request: IncomingMessage): void {
    const cause = this.options.refuseWebRequest(request);
    if (cause === null) return;
    this.refusals.warn({ remote: remoteOf(request.socket), cause }, 'refused a request');
    throw new DeniedError(cause);
  }

  /** A lone node that has lost its disk is a new cluster, and would grant a lock that its old self had granted. */
  private assertMeantCluster({ headers }: IncomingMessage): void {
    const meant = headers['lockkeeper-cluster'];
    if (meant === undefined) return;
    const { clusterId } = this.options.replica.log.view;
    if (meant === clusterId) return;
    const own = clusterId === null ? 'has not joined a cluster' : `belongs to the cluster ${clusterId}`;
    throw new HttpError(421, 'UNAVAILABLE', `this node ${own}, and Lockkeeper-Cluster names another`);
  }

  private accessOf(request: IncomingMessage, socket?: Socket): Access | null {
    return this.options.authenticate(accessKeyOf(request), socket);
  }

  private identify(request: IncomingMessage, socket?: Socket): Access {
    const access = this.accessOf(request, socket);
    if (access === null) {
      const key = accessKeyOf(request);
      const message = key === undefined ? NO_ACCESS_KEY : `the access key is not valid${keyFileHint(key)}`;
      throw new HttpError(401, 'DENIED', message, { 'www-authenticate': 'Bearer realm="lockkeeper"' });
    }
    if (mayBeForged(request))
      throw new DeniedError('a browser must send an X-Requested-With header with this');
    return access;
  }

  private async serve(route: Route, call: HttpCall): Promise<void> {
    const { name } = call.access;
    const calls = this.callsInFlight.get(name) ?? 0;
    if (calls >= MAX_CALLS_IN_FLIGHT) {
      throw new HttpError(429, 'LIMIT', `an access key may have ${MAX_CALLS_IN_FLIGHT} HTTP calls in flight`);
    }
    this.callsInFlight.set(name, calls + 1);
    try {
      const answer = await route.serve(call);
      if (answer !== undefined) this.answers.sendJson(call.response, answer);
    } finally {
      const left = (this.callsInFlight.get(name) ?? 0) - 1;
      if (left > 0) this.callsInFlight.set(name, left);
      else this.callsInFlight.delete(name);
    }
  }

  private noteIfLimit(request: IncomingMessage, path: string, query: string, error: unknown): void {
    if (!(error instanceof LockkeeperError || error instanceof HttpError) || error.code !== 'LIMIT') return;
    // The door has reported these, since it serves the SDK's leases too.
    if (path.startsWith('/api/leases') && error instanceof HttpError && error.status === 429) return;
    const name = new URLSearchParams(query).get('name');
    this.options.replica.incidents.refused(error.message, {
      key: this.accessOf(request)?.name,
      address: addressOf(remoteOf(request.socket)),
      call: `${request.method} ${path}`,
      paths: name === null ? [] : [name.startsWith('/') ? name : `/${name}`],
    });
  }

  private fail(response: ServerResponse, path: string, error: unknown): void {
    if (!response.headersSent) protect(response);
    const isRefusal = error instanceof LockkeeperError || error instanceof HttpError;
    if (isRefusal && !response.headersSent) return sendRefusal(response, error);
    this.options.logger.error({ path, cause: messageOf(error) }, 'an HTTP call failed');
    // Only a broken connection tells the caller that what it has so far is not all.
    if (response.headersSent) response.destroy();
    else
      sendJson(response, 500, {
        code: 'INTERNAL',
        message: 'the call failed; the log of this node says why',
      });
  }
}
