import { BadInput } from "../../base/errors.ts";
import { Installs, type Stranger } from "../../boot/netboot/installs.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { osOf } from "../../config/os.ts";
import { cardOf, stageOf } from "../../platforms/metal/platform.ts";
import { confirmed } from "../session/guards.ts";
import { machineNamed, withSession } from "../session/open.ts";
import type { CommonOptions, ConfirmOptions } from "../session/types.ts";
import { guardReinstall } from "../volumes/restore.ts";

export interface InstallList {
  readonly machines: readonly { readonly name: string; readonly mac: string; readonly stage: string }[];
  /** Those that asked to boot, and are not in the file. */
  readonly unknown: readonly Stranger[];
}

export interface ReinstallOptions extends ConfirmOptions<[machine: string, disk: string]> {
  /** Takes the request back, so that the machine boots from its disk. */
  readonly cancel?: boolean;
}

/** Where each machine of platform metal stands with its operating system. Offline. */
export function listInstalls(loaded: LoadedCluster, options: CommonOptions = {}): Promise<InstallList> {
  return withSession(onMetal(loaded), options, {}, async ({ state, machines }) => {
    const installs = new Installs(state.directory);
    const cards = machines.map(({ name }) => cardOf(loaded.cluster, name));
    return {
      machines: await Promise.all(cards.map(async (card) => ({ ...card, stage: stageOf(await installs.get(card)) }))),
      unknown: (await installs.strangers()).filter(({ mac }) => !cards.some((card) => card.mac === mac)),
    };
  });
}

/** Gives a machine the installer at its next network boot. It changes no machine. */
export function reinstallMachine(
  loaded: LoadedCluster,
  name: string,
  options: ReinstallOptions = {},
): Promise<{ machine: string }> {
  return withSession(onMetal(loaded), options, {}, async (session) => {
    const machine = machineNamed(session, name);
    const card = cardOf(loaded.cluster, machine.name);
    const { cancel = false, confirm } = options;
    if (!cancel) await guardReinstall(session, machine.name);
    if (!cancel) await confirmed(confirm, card.name, osOf(machine.settings).installDisk ?? "the only disk");
    await new Installs(session.state.directory).set(card, { installed: cancel, reinstall: !cancel });
    return { machine: card.name };
  });
}

function onMetal(loaded: LoadedCluster): LoadedCluster {
  if (loaded.cluster.platform.metal) return loaded;
  throw new BadInput("metal.other-platform", "only machines of platform metal are installed by network boot", {
    where: loaded.locate(["platform"]),
    fix: "To see the machines, use `bootkeel status`; for a new one in place of an old, `bootkeel machine replace`.",
  });
}
