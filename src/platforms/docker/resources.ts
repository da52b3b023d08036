import { BootkeelError } from "../../base/errors.ts";
import { docker, type Engine, refusal, tryDocker } from "../../host/docker/engine.ts";

export const LABELS = {
  cluster: "io.bootkeel.cluster",
  /** A digest of what only a new container can change. */
  shape: "io.bootkeel.shape",
  apiPort: "io.bootkeel.api-port",
} as const;

/** One cluster's share of an engine. */
export interface ClusterResources {
  readonly engine: Engine;
  readonly clusterName: string;
  readonly clusterId: string;
}

type Kind = "container" | "volume" | "network";

/** Names leave the id out, so that `state rebuild` finds the machines. Dots only divide parts, so none are alike. */
export function nameOf({ clusterName }: ClusterResources, ...parts: readonly string[]): string {
  return [`bootkeel-${clusterName}`, ...parts.map((part) => part.replaceAll(".", "_"))].join(".");
}

export function ownerLabel({ clusterId }: ClusterResources): string[] {
  return ["--label", `${LABELS.cluster}=${clusterId}`];
}

/** The names of all that carries this cluster's label. */
export async function owned(resources: ClusterResources, kind: Kind, signal: AbortSignal): Promise<string[]> {
  const listing = kind === "container" ? ["--all", "--format", "{{.Names}}"] : ["--format", "{{.Name}}"];
  const args = [kind, "ls", "--filter", `label=${LABELS.cluster}=${resources.clusterId}`, ...listing];
  return (await docker(resources.engine, args, `list the cluster's ${kind}s`, { signal })).match(/\S+/g) ?? [];
}

/** Removes what carries this cluster's label, and has a name that is `wanted`. */
export async function removeOwned(
  resources: ClusterResources,
  kind: Kind,
  signal: AbortSignal,
  desired: (name: string) => boolean = () => true,
): Promise<void> {
  const names = (await owned(resources, kind, signal)).filter(desired);
  if (names.length === 0) return;
  const force = kind === "container" ? ["--force"] : [];
  const result = await tryDocker(resources.engine, [kind, "rm", ...force, ...names]);
  if (result.code === 0) return;
  const { message, where, evidence } = refusal(resources.engine, `remove the cluster's ${kind}s`, result);
  const fix = "If a container of your own uses one, remove or disconnect it. Then run the command again.";
  throw new BootkeelError("docker.not-removed", message, { where, evidence, fix });
}

/** The engine's descriptions of those of `names` that exist. It refuses any that is not this cluster's. */
export async function inspectOwn<T>(
  resources: ClusterResources,
  kind: Kind,
  names: readonly string[],
  signal?: AbortSignal,
): Promise<Map<string, T>> {
  if (names.length === 0) return new Map();
  const result = await tryDocker(resources.engine, [kind, "inspect", ...names], { signal });
  if (result.code !== 0 && !/no such|not found/i.test(result.stderr)) {
    throw refusal(resources.engine, `look at the cluster's ${kind}s`, result);
  }
  const found = new Map<string, T>();
  // Podman's own command spells a network's keys in lower case.
  for (const item of JSON.parse(result.stdout.trim() || "[]") ?? []) {
    const name = String(item.Name ?? item.name).replace(/^\//, "");
    const owner = (item.Config?.Labels ?? item.Labels ?? item.labels)?.[LABELS.cluster];
    if (owner !== resources.clusterId) throw nameTaken(resources, `${kind} ${name}`, Boolean(owner));
    found.set(name, item);
  }
  return found;
}

function nameTaken({ engine, clusterName }: ClusterResources, what: string, byCluster: boolean): BootkeelError {
  const owner = byCluster ? `belongs to another cluster named ${clusterName}` : "is not Bootkeel's";
  const theirs = "Name that cluster's state folder with --state, or bring it back with `bootkeel state rebuild`.";
  return new BootkeelError("docker.name-taken", `the ${what} ${owner}`, {
    where: engine.label,
    fix: `${byCluster ? theirs : "Rename or remove it."} Or give this cluster another name.`,
  });
}
