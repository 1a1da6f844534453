import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { defaultServers } from '../../src/client/connect.js';
import { type Client, connect } from '../../src/client/index.js';
import { wsDial } from '../../src/protocol/ws-dial.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { Program, ROOT } from '../support/program.js';

let cluster: ProcessCluster;
let rival: Client;

beforeAll(async () => {
  cluster = await ProcessCluster.start({ nodes: 1, tls: true });
  rival = await connect(cluster.servers, { ...cluster.connectOptions, connectTimeoutMs: 30_000 });
});

afterAll(async () => {
  await rival.close();
  await cluster.close();
});

afterEach(() => void vi.unstubAllEnvs());

/** Its session would outlast the test, so only its own close can pass the lock on. */
function holder(then: string): Program {
  const source = `
    import { connect } from 'lockkeeper';
    const client = await connect(undefined, { sessionTimeoutMs: 300_000, connectTimeoutMs: 30_000 });
    await client.lock('job');
    console.log('held', process.listenerCount('SIGINT') + process.listenerCount('SIGTERM'));
    ${then}`;
  return new Program(process.execPath, ['--input-type=module', '-e', source], {
    cwd: ROOT,
    env: cluster.env,
  });
}

test.each([
  ['process.exit()', 'process.exit(3)', 3],
  ['an exit straight after a send', 'void client.get("key"); setImmediate(() => process.exit(3))', 3],
  ['an uncaught exception', 'setTimeout(() => { throw new Error("bug") })', 1],
  ['close(), which leaves nothing to keep it alive', 'await client.close()', 0],
])('a process that ends by %s passes its lock on, and has no signal handler', async (_, then, code) => {
  expect(await holder(then).done).toMatchObject({ code, stdout: 'held 0\n' });
  await rival.withLock('job', { timeoutMs: 30_000 }, () => {});
});

test('an open client keeps its process alive', async () => {
  const program = holder(`
    process.on('beforeExit', () => console.log('idle'));
    await client.gate('go').close();
    console.log('waiting');
    await client.gate('go').wait();
    process.exit(0);`);
  await program.prints(/waiting/);
  await rival.gate('go').open();
  expect(await program.done).toMatchObject({ code: 0, stdout: 'held 0\nwaiting\n' });
});

test('a dial to a TLS port with no CA says what to set', async () => {
  const dial = wsDial({ path: '/client', maxPayloadBytes: 100, handshakeTimeoutMs: 30_000 });
  for (const address of [cluster.servers, `wss://${cluster.servers}`]) {
    await expect(dial(address, new AbortController().signal)).rejects.toThrow('LOCKKEEPER_CA');
  }
});

test('a CA file that is missing or holds no certificate is named', async () => {
  for (const file of [`${cluster.folder}/absent.pem`, `${ROOT}/package.json`]) {
    vi.stubEnv('LOCKKEEPER_CA', file);
    await expect(connect(cluster.servers)).rejects.toThrow(file);
  }
});

test('an empty LOCKKEEPER_SERVERS means the default address', () => {
  vi.stubEnv('LOCKKEEPER_SERVERS', ' ');
  expect(defaultServers()).toBe('127.0.0.1:7420');
});
