import { readFileSync } from 'node:fs';

// What a server and its child processes use, from Linux's /proc.

const TICK_MS = 10;

function read(folder: number | '.', file: string): string {
  try {
    return readFileSync(`/proc/${folder}/${file}`, 'utf8');
  } catch {
    // A child that has just ended.
    return '';
  }
}

function childrenOf(pid: number): number[] {
  return read(pid, `task/${pid}/children`).split(' ').filter(Boolean).map(Number);
}

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

export function cpuMs(pids: readonly number[]): number {
  const ticksOf = (pid: number) =>
    sum(read(pid, 'stat').replace(/.*\) /, '').split(' ').slice(11, 15).map(Number));
  return TICK_MS * sum(pids.flatMap((pid) => [pid, ...childrenOf(pid)]).map(ticksOf));
}

/** The time that a hypervisor has kept this machine's cores from it. */
export function stolenMs(): number {
  return TICK_MS * Number(read('.', 'stat').split(/\s+/)[8] ?? 0);
}

function megabytes(pid: number, field: string): number {
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(read(pid, 'status'))?.[1] ?? 0) / 1024;
}

/** The resident memory of the largest node. A child adds only what it does not share. */
export function memoryMb(pids: readonly number[]): number {
  const ofNode = (pid: number) =>
    megabytes(pid, 'VmRSS') + sum(childrenOf(pid).map((child) => megabytes(child, 'RssAnon')));
  return Math.max(0, ...pids.map(ofNode));
}

/** The most that any of these processes has had resident. */
export function peakMemoryMb(pids: readonly number[]): number {
  return Math.max(...pids.map((pid) => megabytes(pid, 'VmHWM')));
}
