import { addonChecks } from "./checks/addons.ts";
import { bootChecks } from "./checks/boot.ts";
import { cloudChecks } from "./checks/cloud.ts";
import { dockerChecks } from "./checks/docker.ts";
import { flagChecks } from "./checks/flags.ts";
import { machineChecks } from "./checks/machines.ts";
import { metalAndQemuChecks } from "./checks/metal-qemu.ts";
import { networkChecks } from "./checks/network.ts";
import { settingChecks } from "./checks/settings.ts";
import type { Cluster } from "./cluster.ts";
import { withDefaults } from "./defaults.ts";
import { problemsOf } from "./issues.ts";
import type { Problem } from "./problem.ts";
import { isMapping } from "./schema/collections.ts";
import { clusterFile } from "./schema/file.ts";

const CHECKS = [
  ...machineChecks,
  ...networkChecks,
  ...flagChecks,
  ...settingChecks,
  ...addonChecks,
  ...bootChecks,
  ...cloudChecks,
  ...metalAndQemuChecks,
  ...dockerChecks,
];

/** Take the place of required sections that have errors, so that the other sections can still be checked. */
const PLACEHOLDERS = { apiVersion: "bootkeel/v1", kind: "Cluster", name: "cluster", platform: { type: "ssh" } };

export interface Validation {
  /** Absent when the file does not fit the schema. */
  readonly cluster?: Cluster;
  readonly problems: readonly Problem[];
}

export function validate(written: unknown): Validation {
  const input = isMapping(written) ? without(written, (key) => key.startsWith("x-") || key === "$schema") : written;
  const parsed = clusterFile.safeParse(input);
  if (parsed.success) {
    const cluster = withDefaults(parsed.data);
    return { cluster, problems: CHECKS.flatMap((check) => [...check.problems(cluster)]) };
  }
  const problems = problemsOf(parsed.error.issues, input);
  const broken = new Set([...problems, ...parsed.error.issues].map(({ path }) => path[0]));
  const rest = clusterFile.safeParse({
    ...PLACEHOLDERS,
    ...without(isMapping(input) ? input : {}, (k) => broken.has(k)),
  });
  // An unknown section may be a misspelt one, whose defaults would then be blamed.
  if (!rest.success || broken.has(undefined) || broken.has("platform")) return { problems };
  const sound = withDefaults(rest.data);
  const runnable = CHECKS.filter(({ needs }) => !needs.some((section) => broken.has(section)));
  return { problems: [...problems, ...runnable.flatMap((check) => [...check.problems(sound)])] };
}

function without(mapping: object, isDropped: (key: string) => boolean): Record<string, unknown> {
  return Object.fromEntries(Object.entries(mapping).filter(([key]) => !isDropped(key)));
}
