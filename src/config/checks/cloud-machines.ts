import { type CloudWithType, cloudOf, findsByName, instanceName } from "../cloud.ts";
import { whyNoGroup } from "../cloud-defaults.ts";
import type { Cluster, MachineSettings, PoolEntry } from "../cluster.ts";
import { declaredMachines, poolSettings } from "../expand.ts";
import { osOf, usesIgnition } from "../os.ts";
import { CLOUD_TRAITS } from "../platforms/index.ts";
import type { OptionalKey } from "../platforms/traits.ts";
import type { Path, Problem } from "../problem.ts";
import { conflict } from "./check.ts";

/** What Bootkeel adds to them must fit the clouds' 63 characters. */
const LONGEST = { pool: 24, instance: 60 };

/** What a cloud cannot make. */
export function* cloudMachines(cluster: Cluster, cloud: CloudWithType): Iterable<Problem> {
  for (const [index, { name, role, settings }] of declaredMachines({ ...cluster, pools: [] }).entries()) {
    yield* shape(cloud, ["machines", index], { role }, settings);
    yield* naming(cluster, cloud, ["machines", index, "name"], name);
  }
  for (const [index, pool] of cluster.pools.entries()) {
    const [at, settings] = [["pools", index], poolSettings(cluster, pool)];
    yield* shape(cloud, at, pool, settings);
    const reason = whyNoGroup(cloud, settings);
    if (pool.join && reason) yield conflict([...at, "join"], `cannot be used: ${reason}`, "Remove it.");
    if (pool.name.length > LONGEST.pool) {
      yield conflict([...at, "name"], `is over ${LONGEST.pool} characters long`, "Shorten it.");
    } else if (!pool.join) {
      yield* naming(cluster, cloud, [...at, "name"], `${pool.name}-${pool.count}`);
    }
  }
}

function* naming(cluster: Cluster, cloud: CloudWithType, path: Path, name: string): Iterable<Problem> {
  const own = instanceName(cloud.type, cluster.name, name);
  if (own.length > LONGEST.instance) {
    yield conflict(path, `makes the instance's name ${own}, which is too long`, "Shorten it.");
  } else if (findsByName(cloud) && own !== name) {
    const fix = `Use no dots${CLOUD_TRAITS[cloud.type].sharesNames ? `, and start it with ${cluster.name}-` : ""}.`;
    yield conflict(path, `must be the instance's own, ${own}, for the cloud's components to find it`, fix);
  }
}

function* shape(
  cloud: CloudWithType,
  at: Path,
  { role, join }: Pick<PoolEntry, "role" | "join">,
  settings: MachineSettings,
): Iterable<Problem> {
  const { type } = cloud;
  const { zone, spot, image, disk, targetGroups } = settings.instance ?? {};
  const os = osOf(settings);
  const refuse = (key: string, message: string, fix = "Remove it."): Problem =>
    conflict([...at, ...key.split(".")], message, fix);
  if (zone && !cloud.zones.includes(zone)) {
    yield refuse("instance.zone", `${zone} is not among the platform's zones`, `Use ${cloud.zones.join(" or ")}.`);
  }
  if (spot && role !== "worker")
    yield refuse("instance.spot", "would let the cloud take etcd's disks away", "Set it on workers only.");
  if (os.version) yield refuse("os.version", "cannot be looked up on a cloud", "Pin an image with instance.image.");
  if (!usesIgnition(os) && settings.snippets?.length)
    yield refuse("snippets", `need Ignition, which ${os.name} lacks`, "Use files and hooks.");
  if (!usesIgnition(os) && os.kernelArguments.length > 0)
    yield refuse("os.kernelArguments", `need Ignition, which ${os.name} lacks`, "Put them in an image of your own.");
  if (!usesIgnition(os) && os.updates === "rolling")
    yield refuse("os.updates", `cannot be rolling on ${os.name}`, "Remove it, or choose fedora-coreos or flatcar.");
  const { unpublished, refuses } = CLOUD_TRAITS[type];
  if (!image && unpublished.some((each) => each === os.name || each === `${os.name}/${os.architecture}`)) {
    const fix = "Upload one and name it here, or choose another os.name.";
    yield refuse("instance.image", `is missing, and ${type} has no ${os.name} for ${os.architecture} to look up`, fix);
  }
  const given: Record<OptionalKey, unknown> = {
    "instance.spot": spot,
    "instance.disk": disk,
    "instance.disk.iops": disk?.iops,
    "instance.targetGroups": !join && targetGroups,
    "os.architecture": os.architecture === "arm64",
  };
  for (const [key, refusal] of Object.entries(refuses)) if (given[key as OptionalKey]) yield refuse(key, ...refusal);
}

/** Only a cloud's group can be scaled from outside. */
export function* scaling(cluster: Cluster): Iterable<Problem> {
  const cloud = cloudOf(cluster);
  for (const [index, pool] of cluster.pools.entries()) {
    const { min, max, count, role, join } = pool;
    if (min === undefined && max === undefined) continue;
    const at = (...keys: string[]): (string | number)[] => ["pools", index, ...keys];
    const reason = cloud
      ? role === "worker"
        ? whyNoGroup(cloud, poolSettings(cluster, pool))
        : "only workers can come and go"
      : `${cluster.platform.type} makes no groups`;
    if (reason) {
      yield conflict(at(max === undefined ? "min" : "max"), `cannot be used: ${reason}`, "Give count alone.");
    } else if (min === undefined || max === undefined) {
      yield conflict(at(min === undefined ? "min" : "max"), "is missing", "Give both min and max.", "config.missing");
    } else if (min > max) {
      yield conflict(at("max"), `is less than the pool's min of ${min}`, "Raise it.");
    } else if (count < Math.max(min, 1) || count > max) {
      yield conflict(
        at("count"),
        `is not from ${Math.max(min, 1)} to ${max}`,
        "It is the size that a new group starts at.",
      );
    } else if (join?.max !== undefined && join.max < max) {
      yield conflict(at("join", "max"), `is less than the pool's max of ${max}`, "Raise it, or leave it out.");
    }
  }
  if (cloud?.autoscaler && cluster.pools.every(({ max }) => max === undefined)) {
    yield conflict(["platform", cloud.type, "autoscaler"], "has no pool to scale", "Give a pool min and max.");
  }
}
