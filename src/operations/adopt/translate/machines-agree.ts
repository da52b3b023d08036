import { type Path, pathText, shown } from "../../../config/problem.ts";
import { canonical } from "../../../state/format.ts";
import { type Finding, type Findings, isSetting, refusal, type Setting, some, unresolved } from "./findings.ts";

/** What was found on each machine, by its name. */
export type ByMachine = ReadonlyMap<string, readonly Finding[]>;

/** One value of one key, and the machines that have it. `setting` is undefined for those that lack the key. */
interface Variant {
  readonly setting: Setting | undefined;
  readonly machines: string[];
}

/** For each key that any machine sets, its variants, the commonest first. */
export function variantsOf(found: ByMachine): { readonly path: Path; readonly variants: readonly Variant[] }[] {
  const byKey = [...found].map(
    ([name, findings]) =>
      [name, new Map(findings.filter(isSetting).map((each) => [canonical(each.path), each]))] as const,
  );
  const paths = new Map(byKey.flatMap(([, settings]) => [...settings].map(([key, { path }]) => [key, path] as const)));
  return [...paths].map(([key, path]) => {
    const variants = new Map<string | undefined, Variant>();
    for (const [name, settings] of byKey) {
      const setting = settings.get(key);
      const value = setting && canonical(setting.value);
      const variant = variants.get(value) ?? { setting, machines: [] };
      variants.set(value, variant);
      variant.machines.push(name);
    }
    return { path, variants: [...variants.values()].sort((a, b) => b.machines.length - a.machines.length) };
  });
}

/** For settings that all control-plane nodes must share. Where they differ, the file follows the most. */
export function* agreed(found: ByMachine): Findings {
  for (const { path, variants } of variantsOf(found)) {
    if (variants[0]?.setting) yield variants[0].setting;
    if (variants.length === 1) continue;
    const values = variants.map(({ setting, machines }) => `${valueText(setting)} on ${some(machines)}`);
    const difference = `${pathText(path)} is ${values.join(", and ")}`;
    yield variants.some(({ setting }) => setting?.essential)
      ? refusal(undefined, difference, "Make the control-plane nodes agree first.")
      : unresolved(`${difference}. Control-plane nodes share their settings, and this file has the first of these.`);
  }
  yield* remarksOf(found);
}

function valueText(setting: Setting | undefined): string {
  if (!setting) return "not set";
  return typeof setting.value === "string" ? shown(setting.value) : canonical(setting.value);
}

/** All but the settings. What several machines have in common is said once. */
export function* remarksOf(found: ByMachine): Findings {
  const said = new Map<string, { readonly kind: "note" | "unresolved"; readonly machines: Set<string> }>();
  for (const [name, findings] of found) {
    for (const finding of findings) {
      if (finding.kind === "refusal") yield finding;
      else if (finding.kind !== "setting") {
        const entry = said.get(finding.text) ?? { kind: finding.kind, machines: new Set() };
        said.set(finding.text, entry);
        entry.machines.add(name);
      }
    }
  }
  for (const [text, { kind, machines }] of said) {
    const isGeneral = kind === "note" && machines.size === found.size;
    yield { kind, text: isGeneral ? text : `${some([...machines])}: ${text}` };
  }
}
