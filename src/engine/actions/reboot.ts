import { BootkeelError, hasCode, ignoring } from "../../base/errors.ts";
import { quote } from "../../base/shell.ts";
import { lastLines, runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import type { Node } from "../../kube/types.ts";
import { factsOf } from "../observed.ts";
import { type MachineContext, onMachine, runOn, type WorkstationRun, withApi } from "./context.ts";
import { awaitAnyRevision } from "./roll.ts";
import { givingUp, MORE_PATIENCE, waitUntil } from "./waiting.ts";

const BOOT_ID = "cat /proc/sys/kernel/random/boot_id";
/** Of a command's output. */
const MOST_LINES = 200;

/** Debian, Ubuntu and Flatcar leave the first file, SUSE the second, and Red Hat's family has a program to ask. */
const IS_REQUIRED = `if [ -e /run/reboot-required ] || [ -e /run/reboot-needed ]; then echo required
elif command -v needs-restarting > /dev/null; then needs-restarting -r > /dev/null 2>&1 || [ $? -ne 1 ] || echo required; fi`;

export async function needsReboot(host: Host, signal: AbortSignal): Promise<boolean> {
  return (await runChecked(host, IS_REQUIRED, "ask whether it needs a reboot", { signal })).includes("required");
}

export async function runCommand({ host, machine, task }: MachineContext, command: string): Promise<void> {
  const { code, stdout } = await host.run(`(eval ${quote(command)}) < /dev/null 2>&1`, { signal: task.signal });
  if (code === 0) {
    const lines = stdout.split("\n").filter((line) => line.trim() !== "");
    const shown =
      lines.length > MOST_LINES ? [`(${lines.length - MOST_LINES} earlier lines)`, ...lines.slice(-MOST_LINES)] : lines;
    if (shown.length > 0)
      task.emit({ type: "notice", message: shown.map((line) => `${machine.name}| ${line}`).join("\n") });
    return;
  }
  throw new BootkeelError("reboot.command-failed", `the command ended with status ${code}`, {
    where: host.label,
    evidence: lastLines(stdout),
    fix: "It was not rebooted, and the roll stopped there. Run `bootkeel reboot` again, or `bootkeel apply` to lift its cordon.",
  });
}

export async function reboot(context: MachineContext<WorkstationRun>): Promise<void> {
  const { machine, desired, observed, platform, task } = context;
  const before = await runOn(context, BOOT_ID, "read its boot id");
  if (platform.reboot) await platform.reboot(machine, task);
  else await runOn(context, "systemctl --no-block reboot", "reboot it").catch(ignoring("host.unreachable"));
  const fix = `Look at its console. Once it is up, \`bootkeel apply\` lifts its cordon. ${MORE_PATIENCE}`;
  const giveUp = givingUp(context, "reboot.not-back", "it has not come back", fix);
  await waitUntil(context, () => whyNotBooted(context, before), giveUp, 500);

  const ran = factsOf(observed, machine.name)?.running ?? {};
  const components = desired.configs.find((config) => config.machine === machine)?.components ?? [];
  for (const component of components.filter(({ name }) => name in ran)) {
    await awaitAnyRevision(onMachine(context), component);
  }
  await waitUntil(context, () => whyNoReport(context, before), giveUp, 250);
}

/** Until its kubelet has reported, a Node is as Ready as it was before the reboot. */
async function whyNoReport(context: MachineContext, before: string): Promise<string | undefined> {
  const node = await withApi(context, (client) => client.get<Node>(`/api/v1/nodes/${context.machine.name}`));
  return node?.status?.nodeInfo?.bootID === before.trim() ? "its kubelet has not reported since it booted" : undefined;
}

async function whyNotBooted(
  { connections, platform, machine, task }: MachineContext<WorkstationRun>,
  before: string,
): Promise<string | undefined> {
  await connections.disconnect(machine);
  // A host that is a container ends when it reboots.
  if ((await platform.survey([machine], task)).stopped.length > 0) await platform.start([machine], task);
  // While it shuts down or boots, a login can fail in any way.
  const now = await runChecked(connections.host(machine), BOOT_ID, "read its boot id", { signal: task.signal }).catch(
    (error: unknown) => {
      if (!(error instanceof BootkeelError) || hasCode(error, "ssh.host-key-changed")) throw error;
    },
  );
  if (now === undefined) return "it does not answer yet";
  return now === before ? "it has not gone down yet" : undefined;
}
