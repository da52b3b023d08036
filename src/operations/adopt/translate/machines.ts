import type { Path } from "../../../config/problem.ts";
import { canonical } from "../../../state/format.ts";
import type { SurveyedNode } from "../survey/types.ts";
import { essential, type Findings, isSetting } from "./findings.ts";
import { type ByMachine, remarksOf, variantsOf } from "./machines-agree.ts";
import { roleOf } from "./nodes.ts";

/** These describe particular machines, so a new one of another role should not get them. */
const NEVER_FOR_ALL = ["labels", "taints", "files"];

/**
 * Puts each machine's settings as high as they hold: in `machineDefaults`, in a group named after its role, or on
 * the machine. `nodes` are in the file's order.
 */
export function* placed(nodes: readonly SurveyedNode[], found: ByMachine): Findings {
  const nameOf = ({ node }: SurveyedNode): string => node.metadata.name;
  const left = new Map([...found].map(([name, findings]) => [name, findings.filter(isSetting)]));
  function* hoist(members: readonly SurveyedNode[], to: Path, fits: (path: Path) => boolean): Findings {
    const among = new Map(members.map(nameOf).map((name) => [name, left.get(name) ?? []]));
    const common = variantsOf(among).flatMap(({ path, variants: [only, other] }) =>
      only?.setting && !other && fits(path) ? [only.setting] : [],
    );
    const taken = new Set(common.map(({ path }) => canonical(path)));
    for (const [name, settings] of among)
      left.set(
        name,
        settings.filter(({ path }) => !taken.has(canonical(path))),
      );
    for (const each of common) yield { ...each, path: [...to, ...each.path] };
  }

  yield* hoist(nodes, ["machineDefaults"], ([key]) => !NEVER_FOR_ALL.includes(String(key)));
  for (const role of ["control-plane", "worker"] as const) {
    const members = nodes.filter((each) => roleOf(each) === role);
    const shared = [...hoist(members, ["groups", role], ([key]) => members.length > 1 || key === "files")];
    yield* shared;
    if (shared.length > 0) yield* members.map((each) => essential(["machines", nodes.indexOf(each), "group"], role));
  }
  for (const [index, each] of nodes.entries()) yield* hoist([each], ["machines", index], () => true);
  yield* remarksOf(found);
}
