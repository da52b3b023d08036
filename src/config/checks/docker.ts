import { familyOf } from "../../net/address.ts";
import { cidrContains, cidrsOverlap } from "../../net/cidr.ts";
import { type Cluster, type DockerSettings, listOf, type PublishedPort, podFamilies } from "../cluster.ts";
import { declaredMachines } from "../expand.ts";
import { LIMITS } from "../limits.ts";
import type { Path, Problem } from "../problem.ts";
import { type Check, conflict, machineCount } from "./check.ts";

const at = (...path: Path): Path => ["platform", "docker", ...path];
/** The engine, systemd or the machine's own volumes are mounted there. */
const TAKEN_TARGETS = /^\/(?:etc|opt|var|usr|(?:dev|proc|run|sys)(?:\/.*)?)$/;

function onDocker(
  needs: Check["needs"],
  problems: (docker: DockerSettings, cluster: Cluster) => Iterable<Problem>,
): Check {
  return {
    needs: ["platform", ...needs],
    problems: (cluster) => (cluster.platform.docker ? problems(cluster.platform.docker, cluster) : []),
  };
}

export const dockerChecks: readonly Check[] = [
  onDocker([], engine),
  { needs: ["platform"], problems: repeatedPorts },
  onDocker([], mountTargets),
  onDocker(["machines", "pools"], hostNode),
  { needs: ["platform", "machines", "pools"], problems: machineNames },
  onDocker(["name", "network"], subnets),
];

function* engine({ host, context, tls }: DockerSettings): Iterable<Problem> {
  if (host && context) yield conflict(at("context"), "clashes with platform.docker.host", "Keep one or the other.");
  if (tls && !host?.startsWith("tcp://")) {
    yield conflict(at("tls"), "needs a host that starts with tcp://", "Set platform.docker.host, or remove tls.");
  }
}

/** A sandbox publishes ports as Docker does. */
function portsOf({ platform }: Cluster): readonly PublishedPort[] {
  return (platform.docker ?? platform.sandbox)?.ports ?? [];
}

function* repeatedPorts(cluster: Cluster): Iterable<Problem> {
  const listeners = new Set<string>();
  for (const [index, { address = "", hostPort, protocol }] of portsOf(cluster).entries()) {
    const listener = `${address} ${hostPort}/${protocol}`;
    if (listeners.has(listener)) {
      const path = ["platform", cluster.platform.type, "ports", index];
      const message = `publishes ${hostPort}/${protocol} a second time`;
      yield conflict(path, message, "Give it another hostPort.", "config.duplicate");
    }
    listeners.add(listener);
  }
}

function* mountTargets({ mounts }: DockerSettings): Iterable<Problem> {
  for (const [index, { target }] of mounts.entries()) {
    if (!TAKEN_TARGETS.test(target)) continue;
    const fix = "Choose another folder, such as /srv/data or /var/lib/data.";
    yield conflict(at("mounts", index, "target"), `${target} would hide the machine's own`, fix);
  }
}

function* hostNode(docker: DockerSettings, cluster: Cluster): Iterable<Problem> {
  if (!docker.hostNode) return;
  const [machine] = cluster.machines;
  if (!machine || machineCount(cluster) > 1) {
    const fix = "List one control-plane machine and no pools, or remove hostNode.";
    yield conflict(at("hostNode"), "makes a cluster of one machine, the engine's host", fix);
  } else if (listOf(machine.address).length < listOf(cluster.network.podCIDR).length) {
    const fix = "With hostNode, give the address of the engine's host, in each of the pod network's families.";
    yield conflict(["machines", 0, "address"], "is missing", fix, "config.missing");
  }
  for (const key of ["ports", "subnets"] as const) {
    if (docker[key].length === 0) continue;
    yield conflict(at(key), "have no effect with hostNode", "Remove them: the machine is on the host's own network.");
  }
}

function* machineNames(cluster: Cluster): Iterable<Problem> {
  if (machineCount(cluster) > LIMITS.machines) return;
  const { type, docker } = cluster.platform;
  const known = new Set(declaredMachines(cluster).map(({ name }) => name));
  const uses = [
    ...portsOf(cluster).map(({ machine }, index) => [["platform", type, "ports", index, "machine"], machine] as const),
    ...(docker?.mounts ?? []).flatMap(({ machines = [] }, index) =>
      machines.map((name) => [at("mounts", index, "machines"), name] as const),
    ),
  ];
  for (const [path, name] of uses.filter(([, name]) => !known.has(name))) {
    yield conflict(path, `${name} is not among the machines`, "Name one. A pool's are POOL-1, POOL-2 and so on.");
  }
}

function* subnets(docker: DockerSettings, { network, machines }: Cluster): Iterable<Problem> {
  if (docker.hostNode) return;
  const needed = new Set([4, ...podFamilies(network)]);
  const given = docker.subnets.map(familyOf);
  if (given.length !== needed.size || [...needed].some((family) => !given.some((one) => one === family))) {
    const wanted = [...needed].map((family) => `one IPv${family} range`).join(" and ");
    yield conflict(at("subnets"), `must be ${wanted}`, "Correct it, or leave the key out.");
    return;
  }
  for (const key of ["podCIDR", "serviceCIDR"] as const) {
    for (const subnet of docker.subnets) {
      const range = listOf(network[key]).find((one) => cidrsOverlap(one, subnet));
      const fix = "Pods, Services and machines need separate ranges. Set platform.docker.subnets to another.";
      if (range) yield conflict(at("subnets"), `${subnet} overlaps network.${key} ${range}`, fix, "config.overlap");
    }
  }
  for (const [index, machine] of machines.entries()) {
    for (const address of listOf(machine.address)) {
      if (docker.subnets.some((subnet) => cidrContains(subnet, address))) continue;
      const fix = `Leave it out, use one in ${docker.subnets.join(" or ")}, or set platform.docker.subnets.`;
      yield conflict(["machines", index, "address"], `${address} is outside the containers' network`, fix);
    }
  }
}
