import { sha256 } from "../../base/digest.ts";
import type { DockerSettings, PublishedPort } from "../../config/cluster.ts";
import { type Cluster, listOf } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import { familyOf, hostPort } from "../../net/address.ts";
import { API_PORT } from "../ports.ts";
import { PIDS_LIMIT } from "../sandbox/oci.ts";
import { PORTS } from "../sandbox/record.ts";
import { FORWARDED_RANGES, NODE_INIT } from "./node-init.ts";
import { type ClusterResources, LABELS, nameOf, ownerLabel } from "./resources.ts";

/** What the machines of one cluster are made from. */
export interface Blueprint {
  readonly resources: ClusterResources;
  readonly cluster: Cluster;
  readonly settings: DockerSettings;
  /** The engine is on this computer, so published ports stay on its loopback. */
  readonly local: boolean;
}

/** All that Bootkeel and Kubernetes write lies here, so a new container loses none of it. */
const KEPT_FOLDERS = ["etc", "opt", "var"];

/**
 * The sandbox's rules, as far as an engine has words for them. It is not `--privileged`, which would hand it the
 * disks and a writable /sys and /proc/sys.
 */
const SYSTEM_OPTIONS = [
  ...["seccomp=unconfined", "apparmor=unconfined", "label=disable"].flatMap((option) => ["--security-opt", option]),
  // A privileged pod asks for every device, and cannot start under a list that begins by denying all.
  ...["--device-cgroup-rule", "a *:* rwm", "--cgroupns", "private"],
  ...["--tmpfs", "/run:exec,mode=755", "--env", "container=other", "--tty", "--init=false", "--user", "0"],
  ...["--restart", "unless-stopped", "--stop-signal", "SIGRTMIN+3", "--pull", "never", "--entrypoint", "/bin/sh"],
];

/** A machine's volumes by name, and where each is mounted. */
export function volumesOf(
  { resources, cluster }: Pick<Blueprint, "resources" | "cluster">,
  machine: string,
): [string, string][] {
  const { dataDir } = cluster.etcd;
  const isKept = KEPT_FOLDERS.some((folder) => dataDir.startsWith(`/${folder}/`));
  const isUsers =
    cluster.platform.docker &&
    mountsOf(cluster.platform.docker, machine).some(({ target }) => `${dataDir}/`.startsWith(`${target}/`));
  const kept = KEPT_FOLDERS.map((folder): [string, string] => [nameOf(resources, machine, folder), `/${folder}`]);
  return isKept || isUsers ? kept : [...kept, [nameOf(resources, machine, "etcd"), dataDir]];
}

function mountsOf({ mounts }: Blueprint["settings"], machine: string): Blueprint["settings"]["mounts"] {
  return mounts.filter(({ machines }) => machines?.includes(machine) ?? true);
}

/** The entry of the file that publishes this machine's API, if there is one. */
export function chosenApiPort({ ports }: Blueprint["settings"], { name }: Machine): PublishedPort | undefined {
  return ports.find(({ machine, port, protocol }) => machine === name && port === API_PORT && protocol === "tcp");
}

/** A port that the engine chose would change at each start, and with it the kubeconfig. */
export function automaticApiPort({ clusterId }: ClusterResources, { name }: Machine, attempt: number): number {
  return PORTS.first + (Number.parseInt(sha256(`${clusterId}/${name}/${attempt}`).slice(0, 8), 16) % PORTS.count);
}

export function needsAutomaticPort(settings: Blueprint["settings"], machine: Machine): boolean {
  return machine.role === "control-plane" && !settings.hostNode && !chosenApiPort(settings, machine);
}

function publishOptions({ local }: Blueprint, published: Omit<PublishedPort, "machine">): string[] {
  const address = published.address ?? (local ? "127.0.0.1" : undefined);
  const listener = address ? hostPort(address, published.hostPort) : published.hostPort;
  return ["--publish", `${listener}:${published.port}/${published.protocol}`];
}

export function mountOptions(source: string, target: string, readOnly = false): string[] {
  const type = source.startsWith("/") ? "bind" : "volume";
  return ["--mount", `type=${type},source=${source},target=${target}${readOnly ? ",readonly" : ""}`];
}

/** The options that come from `platform.docker`, and that the user may change while the machine exists. */
function changeableOptions(blueprint: Blueprint, { name }: Machine): string[] {
  const { settings } = blueprint;
  return [
    ...(settings.memoryMiB ? ["--memory", `${settings.memoryMiB}m`] : []),
    ...settings.ports.filter(({ machine }) => machine === name).flatMap((port) => publishOptions(blueprint, port)),
    ...mountsOf(settings, name).flatMap(({ source, target, readOnly }) => mountOptions(source, target, readOnly)),
  ];
}

/** The same from wherever the engine is reached. */
export function shapeOf(blueprint: Omit<Blueprint, "local">, machine: Machine): string {
  return sha256(JSON.stringify(changeableOptions({ ...blueprint, local: false }, machine))).slice(0, 16);
}

function networkOptions({ resources, cluster, settings }: Blueprint, { addresses }: Machine): string[] {
  if (settings.hostNode) {
    return ["--network", "host", "--env", `${FORWARDED_RANGES}=${listOf(cluster.network.podCIDR).join(" ")}`];
  }
  const own = addresses.flatMap((address) => [familyOf(address) === 4 ? "--ip" : "--ip6", address]);
  return ["--network", nameOf(resources), ...own, "--pids-limit", String(PIDS_LIMIT)];
}

/** The arguments of `docker create`. */
export function createArguments(
  blueprint: Blueprint,
  machine: Machine,
  { image, apiPort, more = [] }: { image: string; apiPort: number | undefined; more?: readonly string[] },
): string[] {
  const { resources } = blueprint;
  const api = apiPort
    ? [
        "--label",
        `${LABELS.apiPort}=${apiPort}`,
        ...publishOptions(blueprint, { port: API_PORT, hostPort: apiPort, protocol: "tcp" }),
      ]
    : [];
  return [
    ...["create", "--name", nameOf(resources, machine.name), "--hostname", machine.name],
    ...[...ownerLabel(resources), "--label", `${LABELS.shape}=${shapeOf(blueprint, machine)}`],
    ...SYSTEM_OPTIONS,
    ...networkOptions(blueprint, machine),
    ...volumesOf(blueprint, machine.name).flatMap(([volume, folder]) => mountOptions(volume, folder)),
    ...changeableOptions(blueprint, machine),
    ...[...api, ...more, image, NODE_INIT],
  ];
}
