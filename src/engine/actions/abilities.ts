import { BootkeelError } from "../../base/errors.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import { adviceOn } from "../health/diagnosis.ts";
import { networkFindings } from "../health/network.ts";
import { trialPodProblem } from "../health/runtime.ts";
import type { MachineContext } from "./context.ts";
import { waitUntil } from "./waiting.ts";

type Check = () => Promise<void>;

/**
 * Call it before a restart, and its result afterwards, which throws if the machine has lost what that component is for.
 * What did not work before is not asked for, or no restart could mend a machine with two faults.
 */
export async function noteAbilities(context: MachineContext, name: ComponentName): Promise<Check | undefined> {
  const { host, task } = context;
  if (name === "containerd" && !(await trialPodProblem(host, task.signal))) return () => requirePods(context);
  if (name !== "host" || (await networkLack(context))) return undefined;
  const giveUp = (reason: string): BootkeelError =>
    lost(context, name, "its new set-up has broken its network", reason);
  return () => waitUntil(context, () => networkLack(context), giveUp);
}

async function requirePods(context: MachineContext): Promise<void> {
  const { host, task } = context;
  // The kubelet may end a sandbox that it does not know, so one failure proves nothing.
  const problem = (await trialPodProblem(host, task.signal)) && (await trialPodProblem(host, task.signal));
  if (problem) throw lost(context, "containerd", "containerd can no longer start a pod", problem);
}

async function networkLack({ host, machine, desired }: MachineContext): Promise<string | undefined> {
  return (await networkFindings(host, machine.name, desired.cluster))[0]?.problem;
}

function lost(context: MachineContext, name: string, message: string, cause: string): BootkeelError {
  const fix = adviceOn(context, name, context.machine.name);
  return new BootkeelError("component.unhealthy", message, { where: context.host.label, evidence: [cause], fix });
}
