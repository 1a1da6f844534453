import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { hasRole, ROLES, type Role } from '../protocol/access.js';
import { parseAddress } from '../protocol/address.js';
import { messageOf } from '../protocol/errors.js';
import { TEAM_PERCENTS } from '../protocol/limits.js';
import { quotePath } from '../protocol/names.js';
import type { Peer } from '../log/replicated-log.js';
import type { ClusterFolder } from '../server/init/cluster-folder.js';
import { ACCESS_KEYS, CA, CA_KEY, CERT, CONFIG, KEY } from '../server/init/file-names.js';
import { subjectOf } from '../server/security/client-certificates.js';
import * as read from '../server/settings/values.js';
import { wholeNumber } from './client-options.js';
import { quote } from './shell-words.js';
import { printLine } from './terminal.js';

interface InitOptions {
  readonly nodes?: string;
  readonly add?: string | true;
  readonly addKey?: string;
  readonly removeKey?: string;
  readonly rotateKey?: string;
  readonly role?: Role;
  readonly prefix?: string;
  readonly sasl?: true;
  readonly x509?: string;
  readonly maxSessions?: string;
  readonly maxSessionEntries?: string;
  readonly maxDataBytes?: string;
  readonly renew?: true;
  readonly out: string;
  readonly hosts?: string;
  readonly zookeeperPort?: number;
}

export function register(program: Command): void {
  const addKey = new Option('--add-key <name>', 'make a further access key');
  const removeKey = new Option('--remove-key <name>', 'revoke an access key');
  const rotateKey = new Option('--rotate-key <name>', 'give an access key a new secret, and revoke the old');
  const nodeOptions = ['nodes', 'add', 'renew', 'hosts', 'zookeeperPort'];
  const renew = new Option('--renew', 'give every node a new certificate and key');
  program
    .command('init')
    .description('write the configuration, certificates and access keys of a secured cluster')
    .option('--nodes <members>', 'n1=HOST,n2=HOST,n3=HOST; a host may have a :PORT')
    .option('--out <dir>', 'where the files are kept', 'lockkeeper-cluster')
    .option('--hosts <names>', "further names for the certificates, such as a load balancer's")
    .option('--zookeeper-port <port>', 'also serve ZooKeeper clients', wholeNumber(1, 65_500))
    .option('--add [members]', 'make the folder of a later member: n4=HOST')
    .addOption(addKey.conflicts(nodeOptions))
    .addOption(new Option('--role <role>', "the new key's role").choices(ROLES))
    .option(
      '--prefix <prefix>',
      'confine the new key to these names, and give it about a tenth of the cluster',
    )
    .option(
      '--max-sessions <count>',
      withDefault("the new key's sessions, and as many leases", 'maxSessions'),
    )
    .option(
      '--max-session-entries <count>',
      withDefault('holds, waits and watches of each of its sessions', 'maxSessionEntries'),
    )
    .option('--max-data-bytes <size>', withDefault('its data', 'maxDataBytes'))
    .option('--sasl', 'let ZooKeeper clients log in with the new or rotated key by SASL')
    .option(
      '--x509 <certificate>',
      "give the new key's access to ZooKeeper clients with this subject, or that of this PEM file",
    )
    .addOption(removeKey.conflicts([...nodeOptions, 'addKey', 'rotateKey']))
    .addOption(rotateKey.conflicts([...nodeOptions, 'addKey']))
    .addOption(renew.conflicts(['nodes', 'add', 'zookeeperPort']))
    .action(async (options: InitOptions) => {
      for (const line of await init(options)) await printLine(line);
    });
}

function withDefault(description: string, limit: keyof typeof TEAM_PERCENTS): string {
  return `${description} (default with --prefix: ${TEAM_PERCENTS[limit]}%)`;
}

/** The new key's limits, by their fields in the key file. */
async function limitsOf(options: InitOptions): Promise<Record<string, string>> {
  const { KEY_LIMITS } = await import('../server/security/access-keys.js');
  const limits: Record<string, string> = {};
  for (const { field, limit, reader } of KEY_LIMITS) {
    const given = options[limit] ?? (options.prefix === undefined ? undefined : `${TEAM_PERCENTS[limit]}%`);
    if (given === undefined) continue;
    flag(field, reader, given);
    limits[field] = given.trim();
  }
  return limits;
}

function describeKey(role: Role, scope: string, limits: Record<string, string>): string {
  if (role === 'monitor') return 'It can read the status, usage and metrics.';
  if (role === 'backup') return 'It can take backups, which hold all the data.';
  const listed = Object.entries(limits).map(([field, limit]) => `${field} ${limit}`);
  return `It covers ${scope}.${listed.length > 0 ? ` Its limits: ${listed.join(', ')}.` : ''}`;
}

function flag<T>(name: string, reader: read.Reader<T>, given: string): T {
  try {
    return reader(given);
  } catch (error) {
    throw new Error(`--${name}: ${messageOf(error)}`);
  }
}

/** It is also the name of a file. */
function keyName(given: read.Given): string {
  if (typeof given === 'string' && read.SAFE_NAME.test(given)) return given;
  throw new Error(`use ${read.SAFE_NAME_RULE}`);
}

/** Gives the prefix in quotes. With its variable unset, `teams/$TEAM` would cover every team. */
function keyPrefix(given: read.Given): string {
  const quoted = quotePath(read.prefix(given));
  if (!read.text(given).endsWith('/')) return quoted;
  throw new Error(
    `it ends in a slash, as from a variable that is not set: to cover all of ${quoted}, leave that out`,
  );
}

/** It takes a certificate's file too, since tools print a subject in other orders and spellings than ZooKeeper. */
function certificateSubject(given: read.Given): string {
  const text = read.text(given);
  try {
    return read.subject(text.includes('=') ? text : subjectOf(new X509Certificate(readFileSync(text))));
  } catch (error) {
    const cause = (error as NodeJS.ErrnoException).syscall ? `${messageOf(error)}; ` : '';
    throw new Error(`${cause}give a certificate's PEM file, or ${read.SUBJECT_RULE}`);
  }
}

/** Returns what to tell the user. */
async function init(options: InitOptions): Promise<string[]> {
  const { ClusterFolder } = await import('../server/init/cluster-folder.js');
  const folder = new ClusterFolder(resolve(flag('out', read.path, options.out)));
  const { add, addKey, removeKey, rotateKey, role, prefix, sasl, zookeeperPort } = options;
  const hosts = options.hosts === undefined ? [] : flag('hosts', read.listOf(read.hostName), options.hosts);
  const limits = await limitsOf(options);
  const isLimited = Object.keys(limits).length > 0;
  if (addKey !== undefined) {
    if (role === undefined) throw new Error('--add-key needs --role read, write, admin, monitor or backup');
    if (isLimited && !hasRole({ role }, 'read'))
      throw new Error(`--role ${role} takes no --prefix or limits`);
    const scope =
      prefix === undefined ? 'every name' : `${flag('prefix', keyPrefix, prefix)} and all under it`;
    const x509 = options.x509 === undefined ? undefined : flag('x509', certificateSubject, options.x509);
    await folder.addKey(flag('add-key', keyName, addKey), role, prefix, { sasl, x509, limits });
    return [
      `The new key is in ${folder.keyFile(addKey)}. ${describeKey(role, scope, limits)}`,
      ...(x509 === undefined
        ? []
        : [`A certificate from zookeeper-client-ca with the subject ${x509} gets the same access.`]),
      ...copyAgain(ACCESS_KEYS),
    ];
  }
  if ((role ?? prefix) !== undefined) throw new Error('--role and --prefix go with --add-key');
  if (isLimited) throw new Error(`--${Object.keys(limits).join(' and --')} can only go with --add-key`);
  if (options.x509 !== undefined) throw new Error('--x509 goes with --add-key');
  if (sasl && rotateKey === undefined) throw new Error('--sasl goes with --add-key or --rotate-key');
  if (removeKey !== undefined) {
    await folder.removeKey(flag('remove-key', keyName, removeKey));
    return [
      `Removed the key ${removeKey}. It works on a node until that has the new list.`,
      ...copyAgain(ACCESS_KEYS),
    ];
  }
  if (rotateKey !== undefined) {
    await folder.rotateKey(flag('rotate-key', keyName, rotateKey), sasl);
    return [
      `The new key is in ${folder.keyFile(rotateKey)}. A node takes it in place of the old once it has the new list.`,
      ...copyAgain(ACCESS_KEYS),
    ];
  }
  if (options.renew) {
    await folder.renew(hosts);
    return [
      `Each node's folder in ${folder.path} has a new certificate.`,
      ...copyAgain(`${CERT}, ${KEY} and ${CA}`),
    ];
  }
  if (typeof add === 'string' && options.nodes !== undefined) throw new Error('name the new members once');
  const given = typeof add === 'string' ? add : options.nodes;
  const members = given === undefined ? [] : flag(add === given ? 'add' : 'nodes', read.peers, given);
  if (members.length === 0) {
    throw new Error(`name the nodes: ${add ? '--add n4=HOST' : '--nodes n1=HOST,n2=HOST,n3=HOST'}`);
  }
  if (add === undefined) {
    await folder.create(members, { hosts, zookeeperPort });
    return afterCreate(folder, members);
  }
  return afterAdd(folder, members, await folder.addNodes(members, { hosts, zookeeperPort }));
}

function copyAgain(files: string): string[] {
  return [`Copy ${files} from each node's folder to its host. No node needs a restart.`];
}

function clientVariables(folder: ClusterFolder, members: readonly Peer[]): string[] {
  return [
    `  export LOCKKEEPER_SERVERS=${quote(members.map(({ address }) => address).join(','))}`,
    `  export LOCKKEEPER_CA=${quote(join(folder.path, CA))}`,
    `  export LOCKKEEPER_ACCESS_KEY="$(cat ${quote(folder.keyFile('admin'))})"`,
  ];
}

function startCommands(folder: ClusterFolder, members: readonly Peer[]): string[] {
  const isLocal = members.every(({ address }) => read.isLoopback(parseAddress(address).host));
  const configOf = (name: string): string => quote(join(isLocal ? folder.path : '', name, CONFIG));
  return [
    isLocal
      ? 'Start each node in a terminal of its own:'
      : `Copy each node's folder from ${folder.path} to its host, and start it there:`,
    '',
    ...members.map(({ name, address }) => `  lockkeeper serve --config ${configOf(name)}    # ${address}`),
  ];
}

function afterCreate(folder: ClusterFolder, members: readonly Peer[]): string[] {
  return [
    ...startCommands(folder, members),
    '',
    'The cluster forms once all of them have met. Then:',
    '',
    ...clientVariables(folder, members),
    '  lockkeeper status',
    '',
    'Give programs the same variables, with the contents of keys/write.key as their access key.',
    '--add-key makes access keys for teams, monitoring and backups.',
    `Keep ${CA_KEY} and keys/ private, and off the nodes.`,
  ];
}

function afterAdd(folder: ClusterFolder, added: readonly Peer[], members: readonly Peer[]): string[] {
  return [
    'Tell the cluster whom to expect:',
    '',
    ...clientVariables(folder, members),
    ...added.map(({ name, address }) => `  lockkeeper member add ${name} ${quote(address)}`),
    '',
    ...startCommands(folder, added),
  ];
}
