import pLimit from "p-limit";
import { quoteAll } from "../../base/shell.ts";
import { FAN_OUT } from "../../engine/observe/index.ts";
import { factsOf } from "../../engine/observed.ts";
import { changedLines } from "../../engine/planner/line-diff.ts";
import { withBootstrap } from "../../engine/planner/machine-diff.ts";
import type { Plan } from "../../engine/step.ts";
import type { MachineConfig } from "../../render/machine-config.ts";
import { PARKED } from "../../render/self-hosting/names.ts";
import type { Planned } from "./make-plan.ts";
import type { Session } from "./types.ts";

const LARGEST_SHOWN = 32_768;
/** Lines that change whenever anything else does, and say nothing themselves. */
const REVISION_LINE = /\b[a-z-]+:[0-9a-f]{12,}"?$/;
/** Certificates tell a reader nothing, and a key may be anywhere in a text. */
const PEM = /^-----BEGIN|PRIVATE KEY-----/m;

/** kubeadm lays its files out in another way, so only a static pod's flags, or a configuration's lines, are compared. */
function settingsIn(text: string): string {
  const lines = text.split("\n").map((line) => line.trim());
  const flags = lines.flatMap((line) => /^- "?(--.*?)"?$/.exec(line)?.[1] ?? []);
  return `${(flags.length > 0 ? flags : lines).sort().join("\n")}\n`;
}

/** The plan with the changed lines of each file that people can read. It costs one round trip a machine that has any. */
export async function withFileDiffs(
  { connections, task }: Session,
  { plan, desired, observed }: Planned,
): Promise<Plan> {
  const linesOn = async ({ machine, components }: MachineConfig): Promise<[string, string[]][]> => {
    const changed = new Set(
      plan.steps
        .filter((step) => step.machine === machine.name)
        .flatMap((step) => step.differences ?? [])
        .filter(({ change, secret }) => change === "change" && !secret)
        .map(({ subject }) => subject),
    );
    if (changed.size === 0) return [];
    const bootstrap = factsOf(observed, machine.name)?.etcdBootstrap;
    const texts = new Map<string, string>();
    for (const { path, content } of components.flatMap((component) => withBootstrap(component, bootstrap).files)) {
      const readable = typeof content === "string" && content.length < LARGEST_SHOWN && !PEM.test(content);
      if (readable && changed.has(path)) texts.set(path, content);
    }
    if (texts.size === 0) return [];
    const script = `for path in ${quoteAll([...texts.keys()])}; do [ -e "$path" ] || path=${PARKED}/\${path##*/}; head -c ${LARGEST_SHOWN} "$path" | base64 -w 0; echo; done`;
    const before = (await connections.host(machine).run(script, { signal: task.signal })).stdout.split("\n");
    return Promise.all(
      [...texts].map(async ([path, text], index): Promise<[string, string[]]> => {
        const old = Buffer.from(before[index] ?? "", "base64").toString();
        const shape = factsOf(observed, machine.name)?.kubeadm?.files[path] ? settingsIn : String;
        const lines = PEM.test(old) ? [] : await changedLines(shape(old), shape(text));
        return [`${machine.name} ${path}`, lines.filter((line) => !REVISION_LINE.test(line))];
      }),
    );
  };
  const found = new Map((await pLimit(FAN_OUT).map(desired.configs, linesOn)).flat());
  const steps = plan.steps.map((step) => {
    const differences = step.differences?.map((difference) => {
      const lines = found.get(`${step.machine} ${difference.subject}`);
      return lines?.length ? { ...difference, lines } : difference;
    });
    return differences ? { ...step, differences } : step;
  });
  return { ...plan, steps };
}
