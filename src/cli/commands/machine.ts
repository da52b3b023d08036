import type { Group } from "../command.ts";
import { action } from "../command.ts";
import { VOLUME_LOSS } from "./apply.ts";

const remove = action({
  usage: "remove <machine>",
  summary: "Take one machine out of the cluster",
  details: "It is drained, leaves etcd and is wiped, or is only forgotten if it is dead. Nothing else is applied.",
  options: VOLUME_LOSS,
  examples: [["bootkeel machine remove w3", "Remove w3, whatever else is pending"]],
  async run(session, flags, [name = ""]) {
    const loaded = await session.load();
    session.requireConfirmable();
    const { removeMachine } = await import("../../operations/machine.ts");
    const result = await removeMachine(loaded, name, { ...session.common, ...flags, confirm: session.confirmPlan });
    session.result(result, () =>
      result.changed ? `Removed ${result.machine}.` : `${result.machine} is not in the cluster.`,
    );
  },
});

const replace = action({
  usage: "replace <machine>",
  summary: "Take one machine out, and set up a new one under its name",
  details: "The new one may have the same address and another SSH host key. Nothing else is applied.",
  options: VOLUME_LOSS,
  examples: [["bootkeel machine replace c2", "Bring a reinstalled control-plane node back"]],
  async run(session, flags, [name = ""]) {
    const loaded = await session.load();
    session.requireConfirmable();
    const { replaceMachine } = await import("../../operations/machine.ts");
    const result = await replaceMachine(loaded, name, { ...session.common, ...flags, confirm: session.confirmPlan });
    session.result(result, () => `Replaced ${result.machine}.`);
  },
});

const installs = action({
  usage: "installs",
  summary: "Show which machines of platform metal are installed",
  details: "It also lists the unknown MAC addresses that asked `serve` to boot.",
  examples: [["bootkeel machine installs", "Find a new machine's MAC address"]],
  async run(session) {
    const { listInstalls } = await import("../../operations/netboot/installs.ts");
    const result = await listInstalls(await session.load(), session.common);
    session.result(result, () =>
      [
        ...result.machines.map(({ mac, name, stage }) => `${mac}  ${name}: ${stage}`),
        ...result.unknown.map(({ mac, address, seen }) => `${mac}  not in the file: asked from ${address} at ${seen}`),
      ].join("\n"),
    );
  },
});

const reinstall = action({
  usage: "reinstall <machine>",
  summary: "Erase a machine of platform metal at its next network boot",
  details: "It is not rebooted, and stays in the cluster until `machine replace` or `machine remove`.",
  options: { "--cancel": "take the request back: the machine boots from its disk", ...VOLUME_LOSS },
  examples: [["bootkeel machine reinstall w1", "Give w1 the installer again"]],
  async run(session, options, [name = ""]) {
    const { cancel } = options;
    const loaded = await session.load();
    if (!cancel) session.requireConfirmable();
    const { reinstallMachine } = await import("../../operations/netboot/installs.ts");
    const confirm = (machine: string, disk: string): Promise<boolean> =>
      session.confirm(`Erase ${disk} on ${machine} at its next network boot?`);
    const result = await reinstallMachine(loaded, name, { ...session.common, ...options, confirm });
    session.result(
      result,
      () => `At its next network boot, ${result.machine} ${cancel ? "goes to its disk" : "is installed anew"}.`,
    );
  },
});

export const machine: Group = {
  usage: "machine",
  summary: "Remove, replace or reinstall one machine",
  commands: [remove, replace, installs, reinstall],
};
