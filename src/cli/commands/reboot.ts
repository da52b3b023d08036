import { action } from "../command.ts";

export const reboot = action({
  usage: "reboot [machine...]",
  summary: "Reboot machines in turn, with the cluster in service",
  details: "Each is drained, rebooted and uncordoned: the control plane singly, workers by rollout.maxUnavailable.",
  options: {
    "--group <name>": "the machines of this group or pool",
    "--command <line>": "run this as root on each machine first",
    "--if-required": "reboot only where the system asks for it",
  },
  examples: [
    ["bootkeel reboot", "Reboot every machine"],
    ["bootkeel reboot --group gpu --command 'apt-get -y upgrade' --if-required", "Patch a group"],
  ],
  async run(session, options, machines) {
    const loaded = await session.load();
    session.requireConfirmable();
    const operation = await import("../../operations/reboot.ts");
    const result = await operation.reboot(loaded, {
      ...session.common,
      ...options,
      machines,
      confirm: session.confirmPlan,
    });
    const { rebooted } = result;
    session.result(result, () =>
      rebooted.length > 0 ? `Rebooted ${rebooted.join(", ")}.` : "No machine needs a reboot.",
    );
  },
});
