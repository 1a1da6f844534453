/** Each role includes the ones before it. */
export const ROLES = ['read', 'write', 'admin'] as const;
export type Role = (typeof ROLES)[number];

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

export function hasRole({ role: own }: Access, role: Role): boolean {
  return own === role || own === 'admin' || ROLES.indexOf(own) > ROLES.indexOf(role);
}
