import type { LogPosition } from '../raft/types.js';
import type { Disk, DiskRecord, DiskView, DiskWrite } from './disk.js';
import { endOf, readHead, readManifest, statePrefix } from './layout.js';
import { crcOf, DamagedError, seal, Tally, unseal } from './record.js';

/** A checkpoint as it was at one moment. Later checkpoints and snapshots do not disturb it. */
export interface CheckpointReader {
  /** Null, with no records, before the first checkpoint. */
  readonly position: LogPosition | null;
  readonly recordCount: number;
  /**
   * The machine's records in the byte order of their keys, in runs of bounded size. Damage throws a
   * DamagedError, at the latest in place of the end, so trust nothing before then.
   */
  runs(): AsyncIterable<DiskRecord[]>;
  /** It must be closed, read or not: until then the disk cannot reuse the space. */
  close(): Promise<void>;
}

export async function readCheckpoint(view: DiskView): Promise<CheckpointReader> {
  const head = await readHead(view);
  if (head === null) throw new DamagedError('its head record is missing');
  const manifest = await readManifest(view, head.generation);
  const prefix = statePrefix(head.generation);
  return {
    position: manifest.position,
    recordCount: manifest.count,
    close: () => view.close(),
    async *runs() {
      const tally = new Tally();
      for await (const run of view.scan(prefix, endOf(prefix))) {
        yield run.map(([key, record]): DiskRecord => {
          tally.add(crcOf(record));
          return [key.slice(prefix.length), unseal(key, record)];
        });
      }
      if (tally.count !== manifest.count) {
        throw new DamagedError(`the checkpoint has ${tally.count} of its ${manifest.count} records`);
      }
      if (tally.sum !== manifest.sum) throw new DamagedError('the checkpoint has outdated records');
    },
  };
}

/** A generation's records by their keys on the disk. Of two with one name, the later counts. */
export function byKey(generation: number, records: readonly DiskWrite[]): Map<string, Uint8Array | null> {
  const prefix = statePrefix(generation);
  const values = new Map<string, Uint8Array | null>();
  for (const [name, value] of records) values.set(prefix + name, value);
  return values;
}

/** The writes that store these values. They are added to the tally. */
export function sealRecords(values: ReadonlyMap<string, Uint8Array | null>, tally: Tally): DiskWrite[] {
  const writes: DiskWrite[] = [];
  values.forEach((value, key) => {
    const record = value && seal(key, value);
    if (record !== null) tally.add(crcOf(record));
    writes.push([key, record]);
  });
  return writes;
}

/** Takes the records that are stored under these keys out of the tally. */
export async function forgetRecords(disk: Disk, keys: string[], tally: Tally): Promise<void> {
  for (const record of await disk.get(keys)) if (record !== undefined) tally.remove(crcOf(record));
}
