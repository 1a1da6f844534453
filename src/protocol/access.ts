export const ROLES = ['read', 'write', 'admin', 'monitor', 'backup'] as const;
export type Role = (typeof ROLES)[number];

/** What each role includes; `admin` includes all. `monitor` sees figures but no names or values, and `backup` can only take backups. */
const INCLUDED: Readonly<Record<Exclude<Role, 'admin'>, readonly Role[]>> = {
  monitor: [],
  backup: [],
  read: ['monitor'],
  write: ['read', 'monitor'],
};

/** What a connection may do, as its access key says. */
export interface Access {
  /** The key's name, for logs. Never the secret. */
  readonly name: string;
  readonly role: Role;
  /** The path that it is confined to. */
  readonly prefix: string;
}

/** Everyone's access on a node that has no keys. */
export const FULL_ACCESS: Access = { name: 'anonymous', role: 'admin', prefix: '/' };

export function hasRole({ role: own }: Pick<Access, 'role'>, role: Role): boolean {
  return own === role || own === 'admin' || INCLUDED[own].includes(role);
}

/** An admin that is not confined to a prefix. */
export function isClusterAdmin({ role, prefix }: Access): boolean {
  return role === 'admin' && prefix === '/';
}

/** What to add to the refusal of an access key that looks like the name of one of `init`'s key files. */
export function keyFileHint(refusedKey: string): string {
  return refusedKey.endsWith('.key') ? ': give the contents of the .key file, not its path' : '';
}
