import type { ZooKeeperLease } from '../../../src/doors/zookeeper/lease.js';
import type { Session } from '../../../src/state/session.js';
import type { Socket } from '../world/network.js';
import type { World } from '../world/world.js';
import type { MachineCheck } from './machine.js';
import { spyOn } from './spy.js';

/** A ZooKeeper client trusts its session for this part of its timeout after the last bytes that it heard. */
const TRUSTED_SILENCE = 2 / 3;

/**
 * The twin of the check of the SDK's deadline. Each time that the door sends, its lease must be due to
 * silence it early enough for the client to have given up before any leader could expire the session.
 */
export function watchZooKeeperLease(world: World, machine: MachineCheck, socket: Socket): void {
  const { time } = world;
  spyOn(socket, 'listen', (_, connection) => {
    spyOn(socket, 'send', () => {
      const lease: ZooKeeperLease | undefined = (connection as any).attached?.lease;
      if (lease === undefined) return;
      const session: Session = (lease as any).session;
      const expiresAt = machine.soonestExpiry(session);
      if (expiresAt === null) return;
      // The lease only reads its clock, so it can be asked about a later moment.
      const { now } = time;
      const silentFrom = expiresAt - TRUSTED_SILENCE * session.timeoutMs;
      time.now = Math.max(silentFrom, now);
      const { maySpeak } = lease;
      time.now = now;
      world.reach('ZooKeeper lease checked');
      if (!maySpeak && now <= silentFrom) return;
      const detail = `${socket.process.host} answers ${socket.remote} past ${silentFrom} ms`;
      world.fail('ZooKeeper lease', `${detail}, and its session may expire at ${expiresAt}`);
    });
  });
}
