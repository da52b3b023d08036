import pLimit from "p-limit";
import { namesOf } from "../../base/named.ts";
import { BOOT_PATHS, parseStageReport, type StageReport, stageText } from "../../boot/join/bootstrap-config.ts";
import { bootOf, POOL_LABEL } from "../../config/boot.ts";
import type { Machine } from "../../config/machine.ts";
import { FAN_OUT } from "../../engine/observe/index.ts";
import { factsOf, type Observed } from "../../engine/observed.ts";
import type { Node } from "../../kube/types.ts";
import type { Session } from "../session/types.ts";
import type { MachineStatus } from "../status/machine.ts";
import { openProgress } from "./progress.ts";

/** By machine: what it says itself, or if it takes no SSH, what it last told `serve`. */
export async function bootStages(
  { loaded, state, connections }: Session,
  machines: readonly Machine[],
  observed: Pick<Observed, "machines">,
): Promise<Map<string, StageReport | undefined>> {
  if (bootOf(loaded.cluster).secrets !== "server") return new Map();
  const told = (await openProgress(state)).machines;
  const stageOf = async (machine: Machine): Promise<StageReport | undefined> => {
    const stored = JSON.stringify({ version: 1, ...told.get(machine.name) });
    if (!factsOf(observed, machine.name)) return parseStageReport(stored);
    const own = await connections
      .host(machine)
      .run(`cat ${BOOT_PATHS.stage}`)
      .catch(() => undefined);
    return parseStageReport(own?.stdout ?? stored);
  };
  return new Map(await pLimit(FAN_OUT).map(machines, async (one) => [one.name, await stageOf(one)] as const));
}

export function bootProblem(report: StageReport | undefined): string | undefined {
  if (!report || report.stage === "done") return undefined;
  return `its bootstrap ${report.failed ? "failed, and starts again, while" : "is"} ${stageText(report)}`;
}

/** Pools' instances, of which only their Nodes are known. */
export function poolInstances(nodes: readonly Node[], machines: readonly Machine[]): MachineStatus[] {
  const named = new Set(namesOf(machines));
  return nodes
    .filter(({ metadata }) => metadata.labels?.[POOL_LABEL] && !named.has(metadata.name))
    .map(({ metadata, status }) => {
      const address = status?.addresses?.find(({ type }) => type === "InternalIP")?.address ?? "";
      return { name: metadata.name, role: "worker", address };
    });
}
