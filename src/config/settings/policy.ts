import type { Cluster, Flags } from "../cluster.ts";

export interface Refusal {
  readonly message: string;
  readonly fix: string;
}

/** Gets a flag's text, or a field's value as text with a list's items joined by commas. A deleted field is `null`. */
export type Judge = (value: string, cluster: Cluster) => Refusal | undefined;

/** What happens when the user gives a flag or field that Bootkeel sets or depends on. */
export interface Policy {
  /** `replaces`: nothing else depends on it. `adds`: to Bootkeel's. `followed`: wherever it matters. */
  readonly effect: "replaces" | "adds" | "followed" | "refused";
  readonly judge?: Judge;
}

/** By names with spaces between, in which `*` stands for anything. The first entry that fits counts. */
export type Policies = Readonly<Record<string, Policy>>;

export const REPLACES: Policy = { effect: "replaces" };
export const ADDS: Policy = { effect: "adds" };
export const FOLLOWED: Policy = { effect: "followed" };

export function refused(
  message: string,
  fix: string,
  when: (value: string, cluster: Cluster) => boolean = () => true,
): Policy {
  return { effect: "refused", judge: (value, cluster) => (when(value, cluster) ? { message, fix } : undefined) };
}

export function ownedBy(key: string): Policy {
  return refused("is set by Bootkeel, and other parts depend on it", `Use ${key} in its place.`);
}

/** Bootkeel's own value may be repeated, and no other given. */
export function staysAt(own: string, why: string, fix = "Remove it."): Policy {
  return refused(`must stay ${own}, ${why}`, fix, (value) => value !== own);
}

/** Go reads several spellings as true. */
export function isTrue(value: string): boolean {
  return /^(true|t|1)$/i.test(value);
}

export function staysOn(why: string, fix = "Remove it."): Policy {
  return refused(`must stay on, ${why}`, fix, (value) => !isTrue(value));
}

export function staysOff(why: string): Policy {
  return refused(`must stay off, ${why}`, "Remove it.", isTrue);
}

export const BOOTKEEL_KEYS = refused(
  "is part of the trust between components, which Bootkeel issues and rotates",
  "Remove it. A CA of your own goes in security.authorities.",
);

/** For an address to listen on, where Bootkeel or a probe calls on loopback. */
export const HEARS_LOOPBACK = refused(
  "must take calls on 127.0.0.1, where health is checked",
  "Use 127.0.0.1 or 0.0.0.0.",
  (value) => !["127.0.0.1", "0.0.0.0", "::", "null"].includes(value),
);

export const HEARS_ALL = refused(
  "must take calls on loopback and on the machine's address",
  "Remove it.",
  (value) => !["0.0.0.0", "::"].includes(value),
);

const NEEDED_GATES =
  /^(AllBeta|RotateKubeletServerCertificate|NFTablesProxyMode|AnonymousAuthConfigurableEndpoints|StructuredAuthenticationConfiguration)$/;

export const FEATURE_GATES: Policy = {
  effect: "adds",
  judge(value) {
    const gates = itemsOf(value).map((item) => item.split("=").map((part) => part.trim()));
    const [gate] = gates.find(([name = "", state = ""]) => NEEDED_GATES.test(name) && !isTrue(state)) ?? [];
    return gate
      ? { message: `turns off ${gate}, which Bootkeel's settings need`, fix: `Leave ${gate} out.` }
      : undefined;
  },
};

export function itemsOf(value: string): string[] {
  return value
    .split(",")
    .map((item) => item.trim())
    .filter((item) => item !== "");
}

/** Kubernetes reads an underscore in a flag's name as a hyphen. */
export function flagName(written: string): string {
  return written.replaceAll("_", "-");
}

/** The user's flag as one text, with the values of a repeated one joined by commas. */
export function flagValue(flags: Flags | undefined, name: string): string | undefined {
  return Object.entries(flags ?? {})
    .find(([written]) => flagName(written) === name)?.[1]
    .toString();
}

export function policyFor<T>(policies: Readonly<Record<string, T>>, name: string): T | undefined {
  return Object.entries(policies).find(([names]) => names.split(" ").some((each) => fits(each, name)))?.[1];
}

function fits(pattern: string, name: string): boolean {
  return new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`, "s").test(name);
}
