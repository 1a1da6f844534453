import { type Access, hasRole, type Role } from '../protocol/access.js';
import { DeniedError } from '../protocol/errors.js';
import { covers, quotePath, ROOT } from '../protocol/names.js';

/** Why this access does not reach that role on that path, or null if it does. */
export function denial(access: Access, role: Role, path: string): string | null {
  if (!hasRole(access, role)) {
    return `the access key ${JSON.stringify(access.name)} has the role ${access.role}, and this needs ${role}`;
  }
  if (covers(access.prefix, path)) return null;
  const target = path === ROOT ? 'the whole cluster' : quotePath(path);
  return `the access key ${JSON.stringify(access.name)} is confined to ${quotePath(access.prefix)}, and this concerns ${target}`;
}

/** Throws unless this access reaches that role on that path. */
export function requireAccess(access: Access, role: Role, path: string = ROOT): void {
  const reason = denial(access, role, path);
  if (reason !== null) throw new DeniedError(reason);
}
