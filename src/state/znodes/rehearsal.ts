import { isPath, parentOf, ROOT } from '../../protocol/names.js';
import { Permission } from '../acl.js';
import { OVERHEAD_BYTES } from '../ledger.js';
import type { Session } from '../session.js';
import type { State } from '../state.js';
import { aclBytes } from '../tree.js';
import { TreeNode } from '../tree-node.js';
import { type ClaimEntry, entryPath, isClaimEntry, isEntryPath, sequenceText } from './entry-names.js';
import { hasSameNumber, isOthersEntry, queueNumber, writerSteppingDown } from './membership.js';
import { permissionsOf } from './permissions.js';
import {
  Action,
  ANY_VERSION,
  type Caller,
  type CreateStep,
  type DeleteStep,
  Fault,
  Life,
  type SetAclStep,
  type SetDataStep,
  type Step,
} from './writes.js';
import { aclOf, findZnode, type Znode } from './znode.js';

/** Clients read a sequence number as a signed 32-bit integer. */
const MAX_SEQUENCE = 2 ** 31 - 1;

/** What decides a step's fate, about one node, as the earlier steps would leave it. */
class Draft {
  version = 0;
  dataBytes = 0;
  childCount = 0;
  sequence = 0;
  isEphemeral = false;
  /** Of its queue. */
  claims = 0;
  lastRank = -1;

  constructor(
    /** Null for a node that an earlier step made. */
    readonly znode: Znode | null,
    readonly permissions: number,
  ) {}

  allows(permission: Permission): boolean {
    return (this.permissions & permission) !== 0;
  }
}

function draftOf(znode: Znode, caller: Caller): Draft {
  const draft = new Draft(znode, permissionsOf(aclOf(znode), caller));
  if (!(znode instanceof TreeNode)) return Object.assign(draft, { isEphemeral: true });
  const { content, queue } = znode;
  draft.version = content?.version ?? 0;
  draft.dataBytes = content?.data?.length ?? 0;
  draft.childCount = znode.childCount;
  draft.sequence = znode.sequence;
  // An SDK key's life has no bearing on its children.
  draft.isEphemeral = content?.owner?.isZooKeeper ?? false;
  draft.claims = queue?.claims ?? 0;
  draft.lastRank = queue?.tail?.rank ?? -1;
  return draft;
}

function isStale(expected: number, actual: number): boolean {
  return expected !== ANY_VERSION && expected !== actual;
}

/** Tries a write's steps on an overlay, so that a fault leaves no trace. Faults rank as in ZooKeeper. */
export class Rehearsal {
  private readonly drafts = new Map<string, Draft | null>();
  private growthBytes = 0;
  private newEphemerals = 0;

  constructor(
    private readonly state: State,
    private readonly session: Session,
    private readonly caller: Caller,
  ) {}

  try(step: Step): Fault {
    switch (step[0]) {
      case Action.Create:
        return this.create(step);
      case Action.Delete:
        return this.delete(step);
      case Action.SetData:
        return this.setData(step);
      case Action.SetAcl:
        return this.setAcl(step);
      case Action.Check:
        return this.check(this.find(step[1]), Permission.Read, step[2]);
      case Action.Fail:
        return step[1];
      default:
        throw new Error('the log holds a ZooKeeper write that needs a newer lockkeeper');
    }
  }

  private find(path: string): Draft | null {
    const known = this.drafts.get(path);
    if (known !== undefined) return known;
    const znode = findZnode(this.state, path);
    if (znode === null) return null;
    const draft = draftOf(znode, this.caller);
    this.drafts.set(path, draft);
    return draft;
  }

  private check(draft: Draft | null, permission: Permission, version: number): Fault {
    if (draft === null) return Fault.NoNode;
    if (!draft.allows(permission)) return Fault.NoAuth;
    return isStale(version, draft.version) ? Fault.BadVersion : Fault.None;
  }

  private grow(bytes: number): Fault {
    this.growthBytes += bytes;
    return bytes > 0 && this.state.refuseGrowth(this.growthBytes) !== null ? Fault.Limit : Fault.None;
  }

  private create(step: CreateStep): Fault {
    const [, given, data, acl, life, isSequential] = step;
    const parent = this.find(parentOf(given));
    if (parent === null) return Fault.NoNode;
    if (!parent.allows(Permission.Create)) return Fault.NoAuth;
    const path = isSequential ? given + sequenceText(parent.sequence) : given;
    if (path !== ROOT && !isPath(path)) return Fault.BadArguments;
    if (this.find(path) !== null) return Fault.NodeExists;
    if (parent.isEphemeral) return Fault.NoChildrenForEphemerals;
    if (isEntryPath(path) || (isSequential && parent.sequence > MAX_SEQUENCE)) return Fault.BadArguments;

    const number = queueNumber(step, path);
    if (number !== null) {
      // Its client would take itself for the holder, while a claim holds or is about to.
      const isAhead = !isSequential && parent.claims > 0 && number <= parent.lastRank;
      if (isAhead && !this.stepsDownInPlace(parent, path)) return Fault.BadArguments;
      parent.lastRank = Math.max(parent.lastRank, number);
    }
    const draft = new Draft(null, permissionsOf(acl, this.caller));
    draft.dataBytes = data?.length ?? 0;
    draft.isEphemeral = life === Life.Ephemeral;
    if (draft.isEphemeral && this.session.entryCount + this.newEphemerals++ >= this.state.maxSessionEntries) {
      return Fault.Limit;
    }
    this.drafts.set(path, draft);
    parent.sequence++;
    parent.childCount++;
    return this.grow(OVERHEAD_BYTES + path.length + draft.dataBytes + aclBytes(acl));
  }

  private stepsDownInPlace({ znode }: Draft, path: string): boolean {
    const writer = znode instanceof TreeNode ? writerSteppingDown(znode, path, this.session) : null;
    return writer !== null && hasSameNumber(writer, path) && this.find(writer.path)?.znode === writer;
  }

  private delete([, path, version, mayForce]: DeleteStep): Fault {
    const parent = this.find(parentOf(path));
    if (parent === null) return Fault.NoNode;
    if (!parent.allows(Permission.Delete)) return Fault.NoAuth;
    const draft = this.find(path);
    if (draft === null) return Fault.NoNode;
    const { znode } = draft;
    if (!mayForce && znode !== null && isOthersEntry(znode, this.session)) return Fault.NoAuth;
    if (isStale(version, draft.version)) return Fault.BadVersion;
    if (draft.childCount > 0) return Fault.NotEmpty;

    if (znode === null || znode instanceof TreeNode) {
      this.drafts.set(path, null);
      parent.childCount--;
    } else {
      this.revoke(znode);
    }
    return this.grow(-OVERHEAD_BYTES - draft.dataBytes);
  }

  /** A claim on several locks leaves them all. */
  private revoke({ owner }: ClaimEntry): void {
    for (const entry of owner.entries().filter(isClaimEntry)) {
      const lock = this.find(entry.lock.path) as Draft;
      lock.childCount--;
      lock.claims--;
      this.drafts.set(entryPath(entry), null);
    }
  }

  private setData([, path, version, data]: SetDataStep): Fault {
    const draft = this.find(path);
    const fault = this.check(draft, Permission.Write, version);
    if (draft === null || fault !== Fault.None) return fault;
    const growthBytes = (data?.length ?? 0) - draft.dataBytes;
    draft.dataBytes += growthBytes;
    draft.version = (draft.version + 1) | 0;
    return this.grow(growthBytes);
  }

  /** It is never part of a multi, so no step comes before or after it. */
  private setAcl([, path, version, acl]: SetAclStep): Fault {
    const fault = this.check(this.find(path), Permission.Admin, ANY_VERSION);
    if (fault !== Fault.None) return fault;
    const node = this.state.tree.get(path) as TreeNode;
    if (isStale(version, node.content?.aversion ?? 0)) return Fault.BadVersion;
    return this.grow(aclBytes(acl) - aclBytes(node.acl));
  }
}
