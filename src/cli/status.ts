import type { Command } from 'commander';
import { OLDEST_CLUSTER_VERSION } from '../protocol/cluster-version.js';
import { DURATION_UNITS, formatDuration } from '../protocol/duration.js';
import { UnavailableError } from '../protocol/errors.js';
import type { ClusterReport } from '../protocol/reports.js';
import { Api } from './api.js';
import { type ClientOptions, clientCommand, jsonOption } from './client-options.js';
import { printMembers } from './member.js';
import { printJson, printLine } from './terminal.js';

/** Long enough for a weekend. */
const NEW_CLUSTER_MS = 3 * DURATION_UNITS.d;

/** A node of the first release reports neither versions nor warnings. */
function notesOn(report: ClusterReport): string[] {
  const {
    clusterVersion = OLDEST_CLUSTER_VERSION,
    warnings = [],
    formedMsAgo = null,
    lastLeaderChange = null,
  } = report as Partial<ClusterReport>;
  const notes = warnings.map((warning) => `Warning: ${warning}`);
  if (report.clusterId === null) return notes;
  if (lastLeaderChange !== null) {
    const { leader, term, reason, msAgo } = lastLeaderChange;
    notes.unshift(`${leader} stopped leading ${formatDuration(msAgo)} ago, in term ${term}: ${reason}.`);
  }
  if (formedMsAgo !== null && formedMsAgo < NEW_CLUSTER_MS) {
    notes.unshift(
      `This cluster formed ${formatDuration(formedMsAgo)} ago, with no data. If it replaces one that lost its disks, restore a backup.`,
    );
  }
  const common = Math.min(...report.members.map(({ version }) => version ?? 0));
  const next =
    common > clusterVersion
      ? ` Every member supports version ${common}. The cluster moves to it within an hour, or at "lockkeeper finish-upgrade".`
      : '';
  return [`Cluster version ${clusterVersion}.${next}`, ...notes];
}

export function register(program: Command): void {
  clientCommand(program, 'status')
    .description('show the leader and the members; fails without a quorum')
    .addOption(jsonOption())
    .action(async (options: ClientOptions) => {
      const report = await new Api(options).status();
      if (options.json) await printJson(report);
      else {
        const cluster = report.clusterId === null ? 'No cluster has formed' : `Cluster ${report.clusterId}`;
        await printLine(
          `${cluster}: leader ${report.leader ?? 'none'}, term ${report.term}, as ${report.id} sees it`,
        );
        await printMembers(report.members);
        for (const line of notesOn(report)) await printLine(line);
      }
      if (report.leader === null) {
        throw new UnavailableError(report.trouble ?? `${report.id} has no quorum`);
      }
    });
}
