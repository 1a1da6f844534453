import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../src/protocol/clock.js';
import { encodePeerMessage } from '../../src/log/peers/peer-codec.js';
import { PEER_PROTOCOL_VERSION } from '../../src/log/peers/peer-messages.js';
import { silentLogger } from '../../src/protocol/logger.js';
import { createAuthority, issueCertificate } from '../../src/server/init/authority.js';
import { ClusterFolder } from '../../src/server/init/cluster-folder.js';
import { Credentials } from '../../src/server/security/credentials.js';
import { completeSettings } from '../../src/server/settings/settings.js';
import { fromFile } from '../../src/server/settings/sources.js';
import { TcpConnection } from '../../src/server/tcp-connection.js';
import { Code } from '../../src/doors/zookeeper/wire/codes.js';
import { type NodeProcess, ProcessCluster } from '../support/process-cluster.js';
import { eventually, lockkeeper } from '../support/program.js';
import * as zk from '../doors/zookeeper/support/requests.js';
import { TestClient } from '../doors/zookeeper/support/test-client.js';
import { clientOf, expectRefusal, openSocket } from './clusters.js';
import { filesIn, pathsIn } from './files.js';

// One cluster made by `init` serves all these tests, in order.
let cluster: ProcessCluster;
let n1: NodeProcess;
const OPEN_TO_ANYONE = ['--zookeeper-anonymous-role', 'write', '--zookeeper-anonymous-prefix', 'public'];
const DENIED = { code: 'DENIED' };

const path = (...names: string[]) => join(cluster.initFolder, ...names);
const read = (...names: string[]) => readFileSync(path(...names), 'utf8');

beforeAll(async () => {
  cluster = await ProcessCluster.create({
    tls: true,
    zookeeper: true,
    args: (id) => (id === 'n2' ? OPEN_TO_ANYONE : []),
  });
  const folder = new ClusterFolder(cluster.initFolder);
  await cluster.init('--add-key', 'team', '--role', 'write', '--prefix', 'team');
  for (const name of ['leaver', 'demoted']) await folder.addKey(name, 'write', undefined);
  await cluster.startAll();
  [n1] = cluster.nodes;
});
afterAll(() => cluster.close());

async function certificateAt(port: number | null, ca: string): Promise<string> {
  const socket = connectTls({ host: '127.0.0.1', port: port ?? 0, ca });
  await once(socket, 'secureConnect');
  const { fingerprint } = socket.getPeerCertificate();
  socket.destroy();
  return fingerprint;
}

async function zooKeeperClient(node: NodeProcess, key?: string): Promise<TestClient> {
  const socket = connectTls({ host: '127.0.0.1', port: node.zookeeperPort ?? 0, ca: read('ca.pem') });
  const client = new TestClient(new TcpConnection(socket), systemClock);
  onTestFinished(() => client.disconnect());
  expect(await client.handshake({ timeoutMs: 40_000 })).not.toBeNull();
  if (key !== undefined) await client.call(zk.auth(`app:${key}`));
  return client;
}

test("init's files are private, and a node's folder holds no access key and not the CA's key", () => {
  for (const each of [path(), ...pathsIn(path())]) expect(statSync(each).mode & 0o077, each).toBe(0);
  const copied = Object.values(filesIn(path('n1'))).join();
  for (const secret of [cluster.key('admin'), cluster.key('team'), read('ca-key.pem')]) {
    expect(copied).not.toContain(secret);
  }
});

test('init overwrites nothing', async () => {
  const before = filesIn(path());
  const [folder, options] = [new ClusterFolder(path()), { hosts: [], zookeeperPort: undefined }];
  const n2 = [{ name: 'n2', address: 'localhost:7420' }];
  await expect(folder.create(n2, options)).rejects.toThrow('is not empty');
  await expect(folder.addNodes(n2, options)).rejects.toThrow('cannot have the id n2');
  await expect(folder.addKey('admin', 'read', undefined)).rejects.toThrow(
    'already has an access key named admin',
  );
  expect(filesIn(path())).toEqual(before);
});

test('init --add writes the folder of a member that joins the others and proves its name', async () => {
  await cluster.init('--add', '--nodes', 'n4=locks-4.test', '--hosts', 'balancer.test');
  const settings = completeSettings(await fromFile(path('n4', 'lockkeeper.yaml')));
  expect(settings).toMatchObject({
    listen: '0.0.0.0:7420',
    advertise: 'locks-4.test:7420',
    join: cluster.addresses,
  });
  const credentials = await Credentials.load(settings, silentLogger);
  await credentials.stop();
  expect(credentials.authenticate(cluster.key('team'))).toEqual({
    name: 'team',
    role: 'write',
    prefix: '/team',
  });
  expect(credentials.certificates?.current.own.subjectAltName).toMatch(
    /^DNS:locks-4.test, DNS:balancer.test/,
  );
});

test('the SDK is refused with a missing or a wrong key, the stored hash among them', async () => {
  const hash = /sha256: "?(\w+)/.exec(read('access-keys.yaml'))?.[1];
  for (const accessKey of [undefined, 'lk_wrong', cluster.key().slice(0, -1), hash]) {
    await expect(clientOf(cluster, { accessKey })).rejects.toMatchObject(DENIED);
  }
});

test('a read key cannot write or lock, and a key with a prefix reaches nothing outside it', async () => {
  const reader = await clientOf(cluster, { accessKey: cluster.key('read') });
  const team = await clientOf(cluster, { accessKey: cluster.key('team') });
  await team.withLock('team/job', () => team.set('team/a', '1'));
  expect((await reader.get('team/a'))?.text()).toBe('1');
  const calls = [
    () => reader.set('team/a', '2'),
    () => reader.lock('team/job'),
    () => team.set('team2/a', '1'),
    () => team.get('other'),
    () => team.lock(['team/job', 'other']),
  ];
  for (const call of calls) await expect(call()).rejects.toMatchObject(DENIED);
});

test.each([[['status']], [['run', 'job', '--', 'true']]])(
  '%j says what to do about a missing access key, or a path and contents that are mixed up',
  async (args) => {
    const env = { LOCKKEEPER_SERVERS: n1.address, LOCKKEEPER_CA: path('ca.pem') };
    const withKey = (key: string) => lockkeeper(args, { env: { ...env, LOCKKEEPER_ACCESS_KEY: key } });
    await expectRefusal(withKey(''), /set LOCKKEEPER_ACCESS_KEY/);
    await expectRefusal(withKey(path('keys', 'write.key')), /the contents of the \.key file, not its path/);
    const pasted = lockkeeper(args, { env: { ...env, LOCKKEEPER_CA: read('ca.pem') } });
    await expectRefusal(pasted, /must be the path of the CA file, not its contents\n/);
  },
);

test("a peer needs a certificate from the cluster's CA; no access key will do", async () => {
  const [url, ca] = [`wss://${n1.address}/peer`, read('ca.pem')];
  const headers = { authorization: `Bearer ${cluster.key()}` };
  const stranger = await issueCertificate(await createAuthority(), 'n2', ['localhost']);
  await expect(openSocket(url, { ca, headers })).rejects.toThrow('403');
  await expect(openSocket(url, { ca, headers, ...stranger })).rejects.toThrow(
    /403|socket hang up|ECONNRESET/,
  );
  const member = { ca, cert: read('n2', 'cert.pem'), key: read('n2', 'key.pem') };
  await openSocket(url, member);
  await expect(openSocket(`wss://${n1.address}/client`, member)).rejects.toThrow('401');
});

test("one member's certificate does not pass for another's", async () => {
  const own = [
    '--tls-cert',
    path('n2', 'cert.pem'),
    '--tls-key',
    path('n2', 'key.pem'),
    '--tls-ca',
    path('ca.pem'),
  ];
  const flags = [
    '--id',
    'n3',
    '--listen',
    '0',
    '--data',
    join(cluster.folder, 'impostor'),
    '--join',
    n1.address,
  ];
  await expectRefusal(lockkeeper(['serve', ...flags, ...own]), /must have the id n3 as its common name/);

  const socket = await openSocket(`wss://${n1.address}/peer`, {
    ca: read('ca.pem'),
    cert: read('n2', 'cert.pem'),
    key: read('n2', 'key.pem'),
  });
  const newcomer = {
    incarnation: 'a',
    run: 'a',
    clusterId: null,
    proposedId: null,
    founders: [],
    members: [],
    initial: [],
    asOf: 0,
  };
  socket.send(
    encodePeerMessage({
      type: 'hello',
      version: PEER_PROTOCOL_VERSION,
      name: 'n3',
      address: n1.address,
      ...newcomer,
    }),
  );
  await once(socket, 'close');
  await eventually(() => expect(n1.logs).toContain('the certificate of n3 does not prove that name'));
});

test('neither port answers without TLS', async () => {
  await expect(openSocket(`ws://${n1.address}/client`)).rejects.toThrow(/socket hang up|ECONNRESET/);
  await expect(openSocket(`ws://${n1.zookeeperAddress}`)).rejects.toThrow(/socket hang up|ECONNRESET/);
  const secure = connectTls({ host: '127.0.0.1', port: n1.zookeeperPort ?? 0, ca: read('ca.pem') });
  expect(await text(secure.end('ruok'))).toBe('imok');
});

test('a ZooKeeper client needs a key too, unless the node gives anonymous clients a role and prefix', async () => {
  const creates = async (node: NodeProcess, key: string | undefined, ...paths: string[]) => {
    const replies = await (await zooKeeperClient(node, key)).callAll(paths.map((each) => zk.create(each)));
    return replies.map(({ code }) => Code[code]);
  };
  expect(await creates(n1, undefined, '/public')).toEqual(['NoAuth']);
  expect(await creates(n1, 'lk_wrong', '/public')).toEqual(['NoAuth']);
  expect(await creates(n1, cluster.key('read'), '/public')).toEqual(['NoAuth']);
  expect(await creates(n1, cluster.key('team'), '/team/made', '/public')).toEqual(['Ok', 'NoAuth']);
  expect(await creates(cluster.node('n2'), undefined, '/public', '/private')).toEqual(['Ok', 'NoAuth']);
});

test('a key that is removed or changed loses its connections at once, and a bad file changes nothing', async () => {
  const open = (name: string) =>
    openSocket(`wss://${n1.address}/client`, {
      ca: read('ca.pem'),
      headers: { authorization: `Bearer ${cluster.key(name)}` },
    });
  const statusFor = async (name: string) =>
    (await cluster.http(n1, '/api/status', { key: cluster.key(name) })).status;
  const sound = read('n1', 'access-keys.yaml');
  writeFileSync(path('n1', 'access-keys.yaml'), 'name: no list');
  await eventually(() => expect(n1.logs).toMatch(/must be a list of keys.*kept the previous access keys/));
  expect(await statusFor('leaver')).toBe(200);
  // Whichever node's view it shows.
  await eventually(async () =>
    expect((await lockkeeper(['status'], { env: cluster.env }).done).stdout).toContain(
      'Warning: n1: kept the previous access keys',
    ),
  );

  const bystander = await clientOf(cluster, { accessKey: cluster.key('write') }, n1.address);
  const states: string[] = [];
  bystander.on('state', (state) => states.push(state));
  const closed = (await Promise.all(['leaver', 'demoted'].map(open))).map((socket) => once(socket, 'close'));
  const zooKeeper = await zooKeeperClient(n1, cluster.key('leaver'));
  const edited = sound
    .replace(/- name: leaver\n.*\n.*\n/, '')
    .replace('demoted\n  role: write', 'demoted\n  role: read');
  writeFileSync(path('n1', 'access-keys.yaml'), edited);
  n1.signal('SIGHUP');
  await Promise.all(closed);
  await eventually(() => expect(zooKeeper.isClosed).toBe(true));

  await eventually(() => expect(n1.logs).toMatch(/"key":"leaver","connections":2,"msg":"closed the/));
  expect([await statusFor('leaver'), await statusFor('demoted')]).toEqual([401, 200]);
  await bystander.set('unaffected', 'yes');
  expect(states).toEqual([]);
});

test('a key that was revoked on a node does not work again after init --add-key and a restart', async () => {
  await cluster.init('--add-key', 'later', '--role', 'read');
  writeFileSync(path('n1', 'access-keys.yaml'), read('access-keys.yaml'));
  await eventually(() => expect(n1.logs).toMatch(/"key":"leaver","msg":"a revoked key is back/));
  const statuses = () =>
    Promise.all(
      ['leaver', 'later'].map(
        async (name) => (await cluster.http(n1, '/api/status', { key: cluster.key(name) })).status,
      ),
    );
  await eventually(async () => expect(await statuses()).toEqual([401, 200]));
  await n1.restart();
  await cluster.ready();
  expect(await statuses()).toEqual([401, 200]);
});

test('certificates and then the CA are replaced under a held lock, and a bad file leaves the old in use', async () => {
  const [oldCa, next] = [read('ca.pem'), await createAuthority()];
  const holder = await clientOf(cluster, { tls: { ca: oldCa + next.cert } });
  const lock = await holder.lock('report');
  const served = (ca: string) =>
    eventually(async () => {
      for (const { id, port, zookeeperPort } of cluster.nodes) {
        const { fingerprint } = new X509Certificate(read(id, 'cert.pem'));
        expect([await certificateAt(port, ca), await certificateAt(zookeeperPort, ca)]).toEqual([
          fingerprint,
          fingerprint,
        ]);
      }
    });

  const first = await certificateAt(n1.port, oldCa);
  writeFileSync(path('n1', 'cert.pem'), read('n1', 'cert.pem').slice(0, 200));
  await eventually(() =>
    expect(n1.logs).toMatch(/cert.pem is damaged or cut short.*kept the previous certificates/),
  );
  expect(await certificateAt(n1.port, oldCa)).toBe(first);
  writeFileSync(path('n1', 'cert.pem'), read('n2', 'cert.pem'));
  await cluster.init('--renew');
  await served(oldCa);
  expect(await certificateAt(n1.port, oldCa)).not.toBe(first);

  for (const { id } of cluster.nodes) {
    const { cert, key } = await issueCertificate(next, id, ['localhost', '127.0.0.1']);
    writeFileSync(path(id, 'cert.pem'), cert.replaceAll('\n', '\r\n'));
    writeFileSync(path(id, 'key.pem'), `\ufeff${key.replaceAll('\n', '\r\n')}`);
  }
  await eventually(() => expect(n1.logs).toMatch(/no CA in .* signed the certificate.*kept the previous/));
  for (const folder of ['', 'n1', 'n2', 'n3']) writeFileSync(path(folder, 'ca.pem'), next.cert);
  await served(next.cert);

  // Its links are made anew, so they show that the others now use and trust the new files as peers.
  await n1.restart('SIGTERM');
  await cluster.ready();
  await holder.set('still-held', 'yes', { fence: lock });
  expect(await (await clientOf(cluster)).tryLock('report')).toBeNull();
});

test('removing a CA ends the links to peers, and no connection from before can become one', async () => {
  const [kept, leaked] = [read('ca.pem'), await createAuthority()];
  const identity = { ca: kept, ...(await issueCertificate(leaked, 'n9', ['localhost'])) };
  const url = `wss://${n1.address}/peer`;
  writeFileSync(path('n1', 'ca.pem'), kept + leaked.cert);
  const link = await eventually(() => openSocket(url, identity));
  link.terminate();
  const waiting = connectTls({ host: '127.0.0.1', port: n1.port, ...identity });
  onTestFinished(() => void waiting.destroy());
  await once(waiting, 'secureConnect');
  const before = n1.logs.length;

  writeFileSync(path('n1', 'ca.pem'), kept);
  await eventually(() => expect(n1.logs.slice(before)).toMatch(/a CA is no longer trusted.*lost the link/));
  await expect(openSocket(url, { createConnection: () => waiting })).rejects.toThrow('403');
  await cluster.ready();
});

test('no secret has reached a log', () => {
  const logs = cluster.nodes.map((node) => node.logs).join();
  expect(logs).toContain('refused a connection');
  expect(logs).not.toMatch(/lk_|PRIVATE KEY|[0-9a-f]{64}/);
});
