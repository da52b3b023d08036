import { type Path, shown } from "../../../config/problem.ts";
import { itemsOf, policyFor } from "../../../config/settings/policy.ts";
import type { CommandLine } from "../kubeadm/command-line.ts";
import { type Findings, setting, unresolved } from "./findings.ts";
import { looksSecret } from "./secrets.ts";

/** Gives what is left of a flag's values once those that Bootkeel takes care of are taken out. */
export type FlagRule = (values: readonly string[]) => readonly string[];

/** By names with spaces between, in which `*` stands for anything. A flag with no rule is carried over whole. */
export type FlagRules = Readonly<Record<string, FlagRule>>;

/** Another part of the translation reads it, whatever its value. */
export const READ_ELSEWHERE: FlagRule = () => [];

export function usually(...usual: readonly string[]): FlagRule {
  return (values) => (usual.includes(values.at(-1) ?? "") ? [] : values);
}

/** For a list with commas, to which the file's items are added. */
export function besides(...usual: readonly string[]): FlagRule {
  return (values) => {
    const rest = values.flatMap(itemsOf).filter((item) => !usual.includes(item));
    return rest.length > 0 ? [rest.join(",")] : [];
  };
}

export function extraFlags({ flags }: CommandLine, rules: FlagRules): [name: string, values: readonly string[]][] {
  return Object.entries(flags)
    .map(([name, values = []]): [string, readonly string[]] => [name, policyFor(rules, name)?.(values) ?? values])
    .filter(([, values]) => values.length > 0);
}

interface FlagPlace {
  readonly program: string;
  /** Of the mapping of flags in the file. */
  readonly path: Path;
  readonly rules: FlagRules;
  /** The machine's own, where the setting is shared with others. */
  readonly addresses?: readonly string[];
}

/** The file's own checks judge these afterwards. */
export function* carriedFlags(line: CommandLine, { program, path, rules, addresses = [] }: FlagPlace): Findings {
  for (const stray of line.strays) yield unresolved(`${program} has the argument ${shown(stray)}, which is no flag.`);
  for (const [name, values] of extraFlags(line, rules)) {
    const text = values.join(",");
    const flag = `${program}'s --${name}`;
    if (values.some((value) => looksSecret(name, value))) {
      yield unresolved(`${flag} seems to hold a secret, so it was not copied into this file.`);
    } else if (text.includes("$(")) {
      yield unresolved(`${flag} is ${shown(text)}, and a flag in this file cannot use a variable. Give its value.`);
    } else if (addresses.some((address) => text.split(address.includes(":") ? /[^\w:]/ : /[^\w.]/).includes(address))) {
      yield unresolved(`${flag} names the machine's own address, and this file's flags are shared. 0.0.0.0 may do.`);
    } else {
      yield setting([...path, name], values.length === 1 ? text : values);
    }
  }
}
