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

/** What one machine's container is made from. */
export interface Blueprint {
  readonly resources: ClusterResources;
  readonly cluster: Cluster;
  readonly settings: DockerSettings;
  readonly machine: Machine;
  /** The engine is on this computer, so published ports stay on its loopback. */
  readonly local?: boolean;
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
export function volumesOf(blueprint: Blueprint): [string, string][] {
  const { resources, cluster, machine } = blueprint;
  const { dataDir } = cluster.etcd;
  const kept = KEPT_FOLDERS.map((folder): [string, string] => [nameOf(resources, machine.name, folder), `/${folder}`]);
  const isKept = kept.some(([, folder]) => dataDir.startsWith(`${folder}/`));
  const isUsers = mountsOf(blueprint).some(({ target }) => `${dataDir}/`.startsWith(`${target}/`));
  return isKept || isUsers ? kept : [...kept, [nameOf(resources, machine.name, "etcd"), dataDir]];
}

function mountsOf({ settings, machine }: Blueprint): DockerSettings["mounts"] {
  return settings.mounts.filter(({ machines }) => machines?.includes(machine.name) ?? true);
}

/** The entry of the file that publishes this machine's API, if there is one. */
export function chosenApiPort({ ports }: DockerSettings, { name }: Machine): PublishedPort | undefined {
  return ports.find(({ machine, port, protocol }) => machine === name && port === API_PORT && protocol === "tcp");
}

/** A port that the engine chose would change at each start, and with it the kubeconfig. */
export function automaticApiPort({ clusterId }: ClusterResources, { name }: Machine, attempt: number): number {
  return PORTS.first + (Number.parseInt(sha256(`${clusterId}/${name}/${attempt}`).slice(0, 8), 16) % PORTS.count);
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
function changeableOptions(blueprint: Blueprint): string[] {
  const { settings, machine } = blueprint;
  return [
    ...(settings.memoryMiB ? ["--memory", `${settings.memoryMiB}m`] : []),
    ...settings.ports
      .filter((port) => port.machine === machine.name)
      .flatMap((port) => publishOptions(blueprint, port)),
    ...mountsOf(blueprint).flatMap(({ source, target, readOnly }) => mountOptions(source, target, readOnly)),
  ];
}

/** The same from wherever the engine is reached. */
export function shapeOf(blueprint: Blueprint): string {
  return sha256(JSON.stringify(changeableOptions({ ...blueprint, local: false }))).slice(0, 16);
}

function networkOptions({ resources, cluster, settings, machine: { addresses } }: Blueprint): string[] {
  if (settings.hostNode) {
    return ["--network", "host", "--env", `${FORWARDED_RANGES}=${listOf(cluster.network.podCIDR).join(" ")}`];
  }
  const own = addresses.flatMap((address) => [familyOf(address) === 4 ? "--ip" : "--ip6", address]);
  return ["--network", nameOf(resources), ...own, "--pids-limit", String(PIDS_LIMIT)];
}

/** The arguments of `docker create`. */
export function createArguments(blueprint: Blueprint, image: string, apiPort?: number, more: string[] = []): string[] {
  const { resources, machine } = blueprint;
  const api = apiPort && publishOptions(blueprint, { port: API_PORT, hostPort: apiPort, protocol: "tcp" });
  return [
    ...["create", "--name", nameOf(resources, machine.name), "--hostname", machine.name],
    ...[...ownerLabel(resources), "--label", `${LABELS.shape}=${shapeOf(blueprint)}`],
    ...SYSTEM_OPTIONS,
    ...networkOptions(blueprint),
    ...volumesOf(blueprint).flatMap(([volume, folder]) => mountOptions(volume, folder)),
    ...changeableOptions(blueprint),
    ...(api ? ["--label", `${LABELS.apiPort}=${apiPort}`, ...api] : []),
    ...[...more, image, NODE_INIT],
  ];
}
