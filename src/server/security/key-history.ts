import { readFile } from 'node:fs/promises';
import { orIfMissing } from '../disk/data-directory.js';
import { replaceFile } from '../disk/durable-file.js';

/** The oldest are forgotten first. */
const MAX_REVOKED = 10_000;

/** Each is a list of the hashes of keys. */
interface Hashes {
  /** In the key file now, and in its version before that. */
  readonly listed: readonly string[];
  readonly previous: readonly string[];
  readonly revoked: readonly string[];
  /** Those that were valid until the last change. No other revoked key can become valid again. */
  readonly undoable: readonly string[];
}

/** A file may lack `undoable`. */
type SavedHashes = Omit<Hashes, 'undoable'> & Partial<Hashes>;

/**
 * Remembers which access keys were deleted from a node's key file, so that an outdated copy of the file
 * cannot bring one back. Only a change that undoes the one just before it is taken as meant.
 */
export class KeyHistory {
  /** Resolves when no save is under way. It never rejects. */
  saved: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly path: string,
    private hashes: Hashes,
  ) {}

  static async load(path: string): Promise<KeyHistory> {
    const text = await readFile(path, 'utf8').catch(orIfMissing(null));
    if (text === null) return new KeyHistory(path, { listed: [], previous: [], revoked: [], undoable: [] });
    try {
      const { listed, previous, revoked, undoable = [] } = JSON.parse(text) as SavedHashes;
      return new KeyHistory(path, {
        listed: [...listed],
        previous: [...previous],
        revoked: [...revoked],
        undoable: [...undoable],
      });
    } catch {
      throw new Error(`${path} is damaged: check that no revoked key is in the key file, then delete it`);
    }
  }

  get revoked(): ReadonlySet<string> {
    return new Set(this.hashes.revoked);
  }

  /** Takes note of the keys that the file has now. That holds at once, and is on disk when it resolves. */
  record(listed: readonly string[]): Promise<void> {
    const before = this.hashes;
    const [added, removed] = [without(listed, before.listed), without(before.listed, listed)];
    if (added.length + removed.length === 0) return Promise.resolve();
    const isPutBack = removed.length === 0 && without(added, before.previous).length === 0;
    const isRollback =
      listed.length === before.previous.length && without(listed, before.previous).length === 0;
    const restored = isPutBack || isRollback ? common(added, before.undoable) : [];
    const kept = without(before.revoked, restored);
    const revoked = [...without(kept, removed), ...removed].slice(-MAX_REVOKED);
    this.hashes = { listed, previous: before.listed, revoked, undoable: without(removed, before.revoked) };
    const saving = this.saved.then(() => replaceFile(this.path, `${JSON.stringify(this.hashes)}\n`));
    this.saved = saving.catch(() => {});
    return saving;
  }
}

function without(hashes: readonly string[], unwanted: readonly string[]): string[] {
  const set = new Set(unwanted);
  return hashes.filter((hash) => !set.has(hash));
}

function common(hashes: readonly string[], others: readonly string[]): string[] {
  const set = new Set(others);
  return hashes.filter((hash) => set.has(hash));
}
