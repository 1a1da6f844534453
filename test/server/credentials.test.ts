import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import * as x509 from '@peculiar/x509';
import { describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { silentLogger } from '../../src/protocol/logger.js';
import { KEY_HISTORY } from '../../src/server/disk/data-directory.js';
import { createAuthority, issueCertificate, type KeyPair } from '../../src/server/init/authority.js';
import { hashKey } from '../../src/server/security/access-keys.js';
import { Credentials } from '../../src/server/security/credentials.js';
import type { Chosen } from '../../src/server/settings/catalog.js';
import { completeSettings } from '../../src/server/settings/settings.js';
import { peers } from '../../src/server/settings/values.js';
import { eventually, scratchFolder } from '../support/program.js';

async function load(chosen: Chosen) {
  const credentials = await Credentials.load(completeSettings(chosen), silentLogger);
  onTestFinished(() => credentials.stop());
  return credentials;
}

test('a key that is renamed loses its connections, which no limit would cover under the old name', async () => {
  const accessKeys = join(scratchFolder(), 'keys.yaml');
  const write = (name: string) => {
    const entry = { name, role: 'write', 'max-sessions': 5, sha256: hashKey('k').toString('hex') };
    writeFileSync(accessKeys, stringify([entry]));
  };
  write('shop');
  const credentials = await load({ accessKeys });
  const socket = new Socket();
  credentials.authenticate('k', socket);
  write('store');
  await eventually(() => expect(credentials.limits.has('store')).toBe(true));
  expect(socket.destroyed).toBe(true);
});

describe('a key that was deleted from the key file', () => {
  const NAMES = ['ops', 'leaver', 'newcomer'];

  function keyFile() {
    const folder = scratchFolder();
    const accessKeys = join(folder, 'keys.yaml');
    const write = (...names: string[]) => {
      const entries = names.map((name) => ({ name, role: 'read', sha256: hashKey(name).toString('hex') }));
      writeFileSync(accessKeys, names.length === 0 ? '' : stringify(entries));
    };
    const startWith = async (...names: string[]) => {
      write(...names);
      const credentials = await load({ accessKeys });
      await credentials.keepHistoryIn(folder);
      return credentials;
    };
    const validAfter = async (...versions: string[][]) => {
      let found: string[] = [];
      for (const names of versions) {
        const credentials = await startWith(...names);
        await credentials.stop();
        found = valid(credentials);
      }
      return found;
    };
    return { folder, accessKeys, write, startWith, validAfter };
  }
  const valid = (credentials: Credentials) => NAMES.filter((name) => credentials.authenticate(name) !== null);

  test('is revoked though it was the last, and stays so when an outdated file brings a new key', async () => {
    const { write, startWith } = keyFile();
    const credentials = await startWith('leaver');
    write();
    await eventually(() => expect(valid(credentials)).toEqual([]));
    write('leaver', 'newcomer');
    await eventually(() => expect(valid(credentials)).toEqual(['newcomer']));
    expect(credentials.warnings).toEqual([expect.stringMatching(/revoked key "leaver" is back/)]);
  });

  test('is on record once the node has stopped, however soon after the change', async () => {
    const { folder, write, startWith } = keyFile();
    const credentials = await startWith('ops', 'leaver');
    write('ops');
    while (valid(credentials).includes('leaver')) await setImmediate();
    await credentials.stop();
    const { revoked } = JSON.parse(readFileSync(join(folder, KEY_HISTORY), 'utf8'));
    expect(revoked).toEqual([hashKey('leaver').toString('hex')]);
  });

  test.each([
    [
      'stays revoked in a file that adds another',
      [['ops'], ['ops', 'leaver', 'newcomer']],
      ['ops', 'newcomer'],
    ],
    ['stays revoked in a file that removes another', [['ops'], ['leaver']], []],
    ['stays revoked through later changes', [['ops'], NAMES, NAMES, ['ops', 'leaver']], ['ops']],
    [
      'stays revoked when it returns after other changes',
      [['ops'], ['ops', 'newcomer'], NAMES],
      ['ops', 'newcomer'],
    ],
    [
      'stays revoked when it returns, is deleted once more, and returns again',
      [['ops'], ['ops', 'newcomer'], NAMES, ['ops', 'newcomer'], NAMES],
      ['ops', 'newcomer'],
    ],
    [
      'stays revoked when a file that it had returned to is emptied and put back',
      [['ops'], NAMES, [], NAMES],
      ['ops', 'newcomer'],
    ],
    ['is valid again when only that is undone', [['ops'], ['ops', 'leaver']], ['ops', 'leaver']],
    ['is valid again after a file emptied by accident', [[], ['ops']], ['ops']],
    [
      'is valid again when a rotation is rolled back',
      [
        ['ops', 'newcomer'],
        ['ops', 'leaver'],
      ],
      ['ops', 'leaver'],
    ],
  ])('%s, across restarts', async (_, versions, expected) => {
    expect(await keyFile().validAfter(['ops', 'leaver'], ...versions)).toEqual(expected);
  });

  test('is still valid if the edit broke the file, which is a warning', async () => {
    const { accessKeys, startWith } = keyFile();
    const credentials = await startWith('leaver');
    writeFileSync(accessKeys, '- name: [');
    await eventually(() => expect(credentials.warnings.join()).toMatch(/^kept the previous access keys: /));
    expect(valid(credentials)).toEqual(['leaver']);
  });
});

describe("a node's own certificate", () => {
  const CLUSTERED = { id: 'n1', peers: peers('n1=one.test,n2=two.test') };
  const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

  function files({ cert, key }: KeyPair, ca: string): Chosen {
    const folder = scratchFolder();
    const entries = Object.entries({ tlsCert: cert, tlsKey: key, tlsCa: ca });
    for (const [name, text] of entries) writeFileSync(join(folder, name), text);
    return Object.fromEntries(entries.map(([name]) => [name, join(folder, name)]));
  }

  async function make(
    name: string,
    extension: x509.Extension,
    issuer?: { name: string; keys: webcrypto.CryptoKeyPair },
  ) {
    const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
    const certificate = await x509.X509CertificateGenerator.create({
      subject: `CN=${name}`,
      issuer: `CN=${issuer?.name ?? name}`,
      notBefore: new Date(Date.now() - 60_000),
      publicKey: keys.publicKey,
      signingKey: (issuer?.keys ?? keys).privateKey,
      signingAlgorithm: ALGORITHM,
      extensions: [extension],
    });
    const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
    return { name, keys, key, cert: `${certificate.toString('pem')}\n` };
  }
  const IS_CA = new x509.BasicConstraintsExtension(true);

  test('of another CA is refused', async () => {
    const own = await issueCertificate(await createAuthority(), 'n1', ['one.test']);
    const chosen = files(own, (await createAuthority()).cert);
    await expect(load({ ...CLUSTERED, ...chosen })).rejects.toThrow(/no CA in .* signed the certificate/);
  });

  test('for another address is refused in a cluster, and is a warning on a lone node', async () => {
    const authority = await createAuthority();
    const chosen = files(await issueCertificate(authority, 'n1', ['other.test']), authority.cert);
    const cause = "it is for DNS:other.test, and this node's address is one.test";
    await expect(load({ ...CLUSTERED, ...chosen })).rejects.toThrow(cause);
    expect((await load({ advertise: 'one.test:7420', ...chosen })).warnings.join()).toContain(cause);
    expect((await load({ advertise: 'other.test.:7420', ...chosen })).warnings).toEqual([]);
    expect((await load({ listen: '0.0.0.0:7420', ...chosen })).warnings).toEqual([]);
  });

  test('is refused when tls-ca has only an intermediate, and taken once it has the root', async () => {
    const root = await make('root', IS_CA);
    const intermediate = await make('intermediate', IS_CA, root);
    const own = await issueCertificate(intermediate, 'n1', ['one.test']);
    await expect(load({ ...CLUSTERED, ...files(own, intermediate.cert) })).rejects.toThrow(
      'tls-ca must have the root CA',
    );
    const chain = { ...own, cert: own.cert + intermediate.cert };
    for (const chosen of [files(own, intermediate.cert + root.cert), files(chain, root.cert)])
      expect((await load({ ...CLUSTERED, ...chosen })).warnings).toEqual([]);
  });

  test('for servers only is refused in a cluster, and serves a lone node', async () => {
    const root = await make('root', IS_CA);
    const usage = new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]);
    const chosen = files(await make('n1', usage, root), root.cert);
    await expect(load({ id: 'n1', peers: peers('n1=n1,n2=n2'), ...chosen })).rejects.toThrow(
      'both server and client authentication',
    );
    expect((await load({ advertise: 'n1:7420', ...chosen })).warnings).toEqual([]);
  });
});
