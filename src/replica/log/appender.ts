import type { Timer } from '../../protocol/clock.js';
import type { Entry } from '../../raft/types.js';
import type { Parts } from './parts.js';

const MAX_WAIT_MS = 20;
const MAX_WAITING_BYTES = 256 * 1024;

/**
 * Hands entries to the store. Those that arrive committed are synced on a majority already, so nobody waits
 * for them here, and they share a later sync. To Raft that is only a slow disk.
 */
export class Appender {
  private timer: Timer | null = null;
  private waitingBytes = 0;

  constructor(private readonly parts: Parts) {}

  append(entries: readonly Entry[], done: () => void): void {
    const { raft, store, options } = this.parts;
    for (const { data } of entries) this.waitingBytes += data.length;
    if (raft.log.commitIndex < raft.log.lastIndex || this.waitingBytes >= MAX_WAITING_BYTES) {
      this.waitingBytes = 0;
      return store.append(entries, done);
    }
    store.appendLater(entries, done);
    this.timer ??= options.clock.after(MAX_WAIT_MS, this.hurry);
  }

  stop(): void {
    this.timer?.cancel();
  }

  private readonly hurry = (): void => {
    this.timer = null;
    this.waitingBytes = 0;
    this.parts.store.hurry();
  };
}
