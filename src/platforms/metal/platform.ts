import pLimit from "p-limit";
import { durationMs } from "../../base/duration.ts";
import { BadInput } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { type Card, type InstallRecord, Installs } from "../../boot/netboot/installs.ts";
import type { Cluster, MetalSettings } from "../../config/cluster.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { LOGIN_USER } from "../../config/os.ts";
import { knownHostsFile, pinnedKey } from "../../host/ssh/known-hosts.ts";
import { allOrNone, awaitBoot, tryLogin } from "../await-login.ts";
import { type Platform, type PlatformContext, surveyOf } from "../platform.ts";
import { sshPlatform } from "../ssh/platform.ts";

const LOGINS_AT_ONCE = 32;

export function cardOf({ machines }: Cluster, name: string): Card {
  const mac = machines.find((machine) => machine.name === name)?.mac;
  if (mac) return { name, mac };
  throw new BadInput("machine.not-in-file", `the cluster file has no ${name}`, {
    fix: "Put it back in the file, with its mac.",
  });
}

export function stageOf({ installed, reinstall, claimant, refused }: InstallRecord): string {
  if (installed) return "installed";
  if (refused) return `not installed: ${refused.why}`;
  if (claimant) return `installing, at ${claimant}`;
  return reinstall ? "to be erased at its next network boot" : "waiting for its first network boot";
}

/** Machines that install themselves from `serve`. Once one has answered, it is like any other that is reached by SSH. */
export function metalPlatform(context: PlatformContext, settings: MetalSettings): Platform {
  const { loaded, stateDirectory, clusterId } = context;
  const ssh = sshPlatform(context, { user: LOGIN_USER });
  const installs = new Installs(stateDirectory);
  const inTurn = pLimit(LOGINS_AT_ONCE);
  /** Those that the cluster listed before this run. One of them that does not answer may only be off. */
  let recorded: readonly Machine[] = [];
  const isNew = ({ name }: Machine): boolean =>
    loaded.cluster.machines.some((each) => each.name === name) &&
    !pinnedKey({ file: knownHostsFile(stateDirectory), name });

  const reason = async (machine: Machine, task: Task): Promise<string | undefined> => {
    const card = cardOf(loaded.cluster, machine.name);
    const record = await installs.get(card);
    if (record.reinstall) return stageOf(record);
    const failure = await inTurn(() => tryLogin(ssh.connect(machine), task));
    if (failure) return `${stageOf(record)}; ${failure.message}`;
    // Whoever installed it, it is about to hold a cluster.
    await installs.set(card, { installed: true });
    return undefined;
  };

  const remember = async (machines: readonly { readonly name: string }[]): Promise<void> => {
    for (const { name } of machines) await installs.remember(name);
  };

  return {
    ...ssh,
    place(machines, previous) {
      recorded = previous;
      return ssh.place(machines, previous);
    },
    survey: (machines, task) =>
      surveyOf(machines, async (machine) => (isNew(machine) && (await reason(machine, task)) ? "missing" : undefined)),
    async start(machines, task) {
      for (const { name } of machines) {
        if (!recorded.some((each) => each.name === name)) await installs.noteAwaited(name, clusterId);
        else if ((await installs.get(cardOf(loaded.cluster, name))).installed) {
          const message = `${name} counts as installed. If its disk is blank, run \`bootkeel machine reinstall ${name}\`.`;
          task.emit({ type: "notice", message });
        }
      }
      task.emit({ type: "notice", message: "Power the new machines on, with `bootkeel serve` running." });
      const fix =
        "Look at its console and at what `bootkeel serve` prints. It must boot from the network, and get the address that the file gives it. A blank one that counts as installed needs `bootkeel machine reinstall`.";
      const timeoutMs = durationMs(settings.installTimeout);
      return allOrNone(machines, task, (machine, own) =>
        awaitBoot({ where: machineLabel(machine), timeoutMs, reason: () => reason(machine, own), fix }, own),
      );
    },
    async remove(machines, task) {
      await remember(machines);
      await ssh.remove(machines, task);
    },
    async destroy(task) {
      await remember([...recorded, ...loaded.cluster.machines]);
      await ssh.destroy(task);
    },
  };
}
