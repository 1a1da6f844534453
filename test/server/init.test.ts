import { X509Certificate } from 'node:crypto';
import { chownSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ClusterFolder } from '../../src/server/init/cluster-folder.js';
import { findKey, parseKeys } from '../../src/server/security/access-keys.js';
import { peers } from '../../src/server/settings/values.js';
import { lockkeeper, scratchFolder } from '../support/program.js';
import { expectRefusal } from './clusters.js';
import { filesIn } from './files.js';

const OPTIONS = { hosts: [], zookeeperPort: undefined };

async function created(members = 'n1=one.test,n2=two.test') {
  const folder = new ClusterFolder(scratchFolder());
  await folder.create(peers(members), OPTIONS);
  const path = (...names: string[]) => join(folder.path, ...names);
  const read = (...names: string[]) => readFileSync(path(...names), 'utf8');
  const accessOn = async (node: string, key: string) =>
    findKey(await parseKeys(node, read(node, 'access-keys.yaml')), key.trim())?.access ?? null;
  const init = (...args: string[]) => lockkeeper(['init', '--out', folder.path, ...args]);
  return { folder, path, read, accessOn, init };
}

test('a removed key stays out of every list, also after later keys and members are added', async () => {
  const { folder, path, read, accessOn, init } = await created();
  const key = read('keys', 'write.key');
  writeFileSync(path('n1', 'access-keys.yaml'), `${read('n1', 'access-keys.yaml')}# by hand\r\n`);
  expect(await init('--remove-key', 'write').done).toMatchObject({ code: 0 });
  await folder.addKey('later', 'read', undefined);
  await folder.addNodes(peers('n3=three.test'), OPTIONS);

  for (const node of ['', 'n1', 'n2', 'n3']) {
    expect(await accessOn(node, key)).toBeNull();
    expect(await accessOn(node, read('keys', 'later.key'))).toMatchObject({ role: 'read' });
  }
  expect(existsSync(path('keys', 'write.key'))).toBe(false);
  expect(read('n1', 'access-keys.yaml')).toMatch(/^# Hashes.*# by hand/s);
  await expect(folder.removeKey('write')).rejects.toThrow('the keys are admin, read, later');
});

test('every key can be removed, and one added after that', async () => {
  const { folder, read, accessOn } = await created();
  for (const name of ['admin', 'write', 'read']) await folder.removeKey(name);
  expect(await parseKeys('n1', read('n1', 'access-keys.yaml'))).toEqual([]);
  await folder.addKey('007', 'admin', undefined);
  expect(await accessOn('n1', read('keys', '007.key'))).toMatchObject({ name: '007' });
});

test('a rotated key has a new secret, with its old role and prefix', async () => {
  const { folder, read, accessOn, init } = await created();
  await folder.addKey('shop', 'write', 'shop');
  const old = read('keys', 'shop.key');
  expect(await init('--rotate-key', 'shop').done).toMatchObject({ code: 0 });
  for (const node of ['', 'n1', 'n2']) {
    expect(await accessOn(node, old)).toBeNull();
    expect(await accessOn(node, read('keys', 'shop.key'))).toEqual({
      name: 'shop',
      role: 'write',
      prefix: '/shop',
    });
  }
});

test("a later member does not get a key that was deleted by hand from the nodes' lists", async () => {
  const { folder, path, read, accessOn } = await created();
  const without = read('access-keys.yaml').replace(/- name: write\n.*\n.*\n/, '');
  for (const node of ['n1', 'n2']) writeFileSync(path(node, 'access-keys.yaml'), without);
  await folder.addNodes(peers('n3=three.test'), OPTIONS);
  expect(await accessOn('n3', read('keys', 'write.key'))).toBeNull();
  expect(await accessOn('n3', read('keys', 'read.key'))).not.toBeNull();
  await folder.addKey('later', 'read', undefined);
  expect(await accessOn('', read('keys', 'write.key'))).toBeNull();
});

test('a prefix that would cover everything or nothing makes no key', async () => {
  const { folder, init } = await created();
  const before = filesIn(folder.path);
  const slips = { '/': /every name/, 'teams/': /ends in a slash/, 'shop/*': /not a pattern/, '': /empty/ };
  for (const [prefix, message] of Object.entries(slips))
    await expectRefusal(init('--add-key', 'team', '--role', 'write', '--prefix', prefix), message);
  expect(filesIn(folder.path)).toEqual(before);
});

test('members on loopback and on other machines are not mixed', async () => {
  await expect(created('n1=localhost,n2=two.test')).rejects.toThrow('localhost:7420 is a loopback address');
});

test('for nodes on this machine, the printed commands work with nothing copied', async () => {
  const out = join(scratchFolder(), 'my cluster');
  const { stdout } = await lockkeeper(['init', '--out', out, '--nodes', 'n1=127.0.0.1,n2=localhost:7421'])
    .done;
  const configs = Array.from(stdout.matchAll(/serve --config '(.+)'/g), ([, path]) => path);
  expect(configs).toEqual(['n1', 'n2'].map((id) => join(out, id, 'lockkeeper.yaml')));
  expect(configs.filter((path) => !existsSync(path))).toEqual([]);
  expect(stdout).not.toContain('Copy');
});

test("a node's certificate lasts under Apple's 825 days, and its names have no trailing dot", async () => {
  const { read } = await created('n1=one.test.');
  const { validFrom, validTo, subjectAltName } = new X509Certificate(read('n1', 'cert.pem'));
  expect((Date.parse(validTo) - Date.parse(validFrom)) / 86_400_000).toBeLessThan(825);
  expect(subjectAltName).toMatch(/^DNS:one\.test, /);
});

test.runIf(process.geteuid?.() === 0)("files that root rewrites stay their folder's owner's", async () => {
  const { folder, path } = await created();
  chownSync(path('n1'), 1234, 1234);
  await folder.renew([]);
  await folder.rotateKey('read');
  for (const name of ['key.pem', 'access-keys.yaml']) expect(statSync(path('n1', name)).uid).toBe(1234);
});

test('a key with a prefix gets limits that ten such keys fit in, and keeps them when it is rotated', async () => {
  const { folder, read, init } = await created();
  const addKey = (name: string, ...flags: string[]) => init('--add-key', name, ...flags).done;
  const [added, refused] = await Promise.all([
    addKey('shop', '--role', 'write', '--prefix', 'shop', '--max-data-bytes', '5MB'),
    addKey('watcher', '--role', 'monitor', '--prefix', 'shop'),
  ]);
  expect(added.stdout).toContain('max-sessions 9%, max-session-entries 10%, max-data-bytes 5MB');
  expect(refused.stderr).toContain('--role monitor takes no --prefix or limits');
  await folder.rotateKey('shop');
  const keys = await parseKeys('n1', read('n1', 'access-keys.yaml'));
  expect(keys.map(({ limits }) => limits)).toEqual([
    {},
    {},
    {},
    { maxSessions: { percent: 9 }, maxSessionEntries: { percent: 10 }, maxDataBytes: 5_000_000 },
  ]);
});
