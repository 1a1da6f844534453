/** A null value deletes the key. */
export type DiskWrite = readonly [key: string, value: Uint8Array | null];
export type DiskRecord = readonly [key: string, value: Uint8Array];

/** The records as they were at one moment. Keys are ordered by their UTF-8 bytes. */
export interface DiskView {
  /** The records from `from` up to but not including `to`, in order and in runs of bounded size. */
  scan(from: string, to: string): AsyncIterable<DiskRecord[]>;
  close(): Promise<void>;
}

/** An ordered key-value store that may lose or damage data silently, with one small file beside it. */
export interface Disk {
  /** Atomic, and synced when it resolves. The caller keeps one in flight. */
  write(writes: readonly DiskWrite[]): Promise<void>;
  get(keys: string[]): Promise<(Uint8Array | undefined)[]>;
  /** Holds every write that has resolved, and none that starts later. */
  view(): DiskView;
  /** Deletes a range that nothing needs any more. Neither atomic nor synced. */
  discard(from: string, to: string): Promise<void>;
  /** The file beside the store; null if it was never written. */
  readSideFile(): Promise<Uint8Array | null>;
  /** Atomic, and synced when it resolves. */
  writeSideFile(bytes: Uint8Array): Promise<void>;
  close(): Promise<void>;
}
