import { BootkeelError } from "../base/errors.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { controllersOf } from "../config/machine.ts";
import { describeHolder, isHeld } from "../engine/lock/lock.ts";
import { breakLockScript } from "../engine/lock/scripts.ts";
import { observeMachines } from "../engine/observe/index.ts";
import { factsOf } from "../engine/observed.ts";
import { runChecked } from "../host/checked.ts";
import { confirmed } from "./session/guards.ts";
import { knownMachines, withSession } from "./session/open.ts";
import type { ConfirmOptions } from "./session/types.ts";

/**
 * Breaks the cluster's lock, and says who held it, if anyone. A holder that still runs stops before its next disruptive
 * step. It needs no state.
 */
export function unlock(
  loaded: LoadedCluster,
  options: ConfirmOptions<[holders: readonly string[]]> = {},
): Promise<{ readonly holders: readonly string[] }> {
  return withSession(loaded, options, {}, async (session) => {
    const { connections, task } = session;
    const controllers = controllersOf(knownMachines(session));
    const machines = await observeMachines(connections, controllers, loaded.cluster.etcd.dataDir, task);
    const silent = Object.entries(machines).flatMap(([name, found]) =>
      found.reachable ? [] : [`${name} was not asked: ${found.error.message}.`],
    );
    if (silent.length === controllers.length) {
      const details = { evidence: silent, fix: "Check that you can reach them with `bootkeel ssh`." };
      throw new BootkeelError("machines.unreachable", "no control-plane node answers", details);
    }
    for (const message of silent) task.emit({ type: "warning", message });

    const held = controllers.flatMap((controller) => {
      const { lock, record } = factsOf({ machines }, controller.name) ?? {};
      const isOurs = (record?.cluster ?? loaded.cluster.name) === loaded.cluster.name;
      return isOurs && isHeld(lock) ? [{ controller, lock }] : [];
    });
    const holders = [...new Set(held.map(({ lock }) => describeHolder(lock.holder)))];
    if (holders.length > 0) await confirmed(options.confirm, holders);
    await Promise.all(
      held.map(({ controller, lock }) =>
        runChecked(connections.host(controller), breakLockScript(lock), "break the lock", { signal: task.signal }),
      ),
    );
    return { holders };
  });
}
