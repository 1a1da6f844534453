import { readFileSync } from 'node:fs';
import { InvalidArgumentError, messageOf } from '../protocol/errors.js';

// How the SDK and the command line read a CA file and an access key.

/** `namedBy` is the variable or option that gave the path. */
export function readCa(path: string, namedBy: string): Buffer {
  if (path.includes('-----BEGIN '))
    throw new InvalidArgumentError(`${namedBy} must be the path of the CA file, not its contents`);
  const file = `the CA file ${path} (${namedBy})`;
  let pem: Buffer;
  try {
    pem = readFileSync(path);
  } catch (error) {
    throw new InvalidArgumentError(`cannot read ${file}: ${messageOf(error)}`);
  }
  if (!pem.includes('CERTIFICATE-----')) throw new InvalidArgumentError(`${file} holds no PEM certificate`);
  return pem;
}

/** A key that was read from a file loses its line end and byte-order mark. An empty key counts as none. */
export function readAccessKey(key: string | undefined): string | undefined {
  if (key === undefined) return undefined;
  if (typeof key !== 'string' || !/^[!-~]*$/.test(key.trim())) {
    throw new InvalidArgumentError('an access key is a string of printable ASCII with no spaces');
  }
  return key.trim() || undefined;
}
