import { BadInput, BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { lastLines } from "../../host/checked.ts";
import { refusal, tryDocker } from "../../host/docker/engine.ts";
import type { Host, RunResult } from "../../host/host.ts";
import { familyOf } from "../../net/address.ts";
import { gatewayOf } from "../sandbox/addresses.ts";
import { type ClusterResources, inspectOwn, nameOf, ownerLabel, removeOwned } from "./resources.ts";

interface Network {
  readonly IPAM?: { readonly Config?: readonly { readonly Subnet: string }[] };
  /** As Podman's own command has it. */
  readonly subnets?: readonly { readonly subnet: string }[];
}

function create(resources: ClusterResources, args: readonly string[], signal: AbortSignal): Promise<RunResult> {
  return tryDocker(resources.engine, ["network", "create", ...ownerLabel(resources), ...args], { signal });
}

export async function ensureNetwork(
  resources: ClusterResources,
  subnets: readonly string[],
  { signal }: Task,
): Promise<void> {
  const name = nameOf(resources);
  const existing = (await inspectOwn<Network>(resources, "network", [name], signal)).get(name);
  if (existing) {
    const has =
      existing.IPAM?.Config?.map(({ Subnet }) => Subnet) ?? existing.subnets?.map(({ subnet }) => subnet) ?? [];
    if (subnets.every((subnet) => has.includes(subnet))) return;
    throw new BadInput("docker.subnet-changed", `the cluster's network is ${has.join(", ")}, and cannot change`, {
      where: resources.engine.label,
      fix: "Put platform.docker.subnets back, or start again with `bootkeel destroy`.",
    });
  }
  const ranges = subnets.flatMap((subnet) => ["--subnet", subnet, "--gateway", gatewayOf(subnet)]);
  const ipv6 = subnets.some((subnet) => familyOf(subnet) === 6) ? ["--ipv6"] : [];
  const result = await create(resources, ["--driver", "bridge", ...ipv6, ...ranges, name], signal);
  if (result.code === 0) return;
  if (!/overlap|already used/i.test(result.stderr))
    throw refusal(resources.engine, "make the cluster's network", result);
  throw new BootkeelError("docker.subnet-taken", `another network on the engine overlaps ${subnets.join(" or ")}`, {
    where: resources.engine.label,
    evidence: lastLines(result.stderr, 1),
    fix: "Set platform.docker.subnets to a free range.",
  });
}

/**
 * Services need br_netfilter, which no machine may load. Since 27.3 Docker loads it only for a network whose
 * containers are kept apart, so an empty one of those is left standing: it loads the module after a reboot too.
 */
export async function ensureBridgeFilter(resources: ClusterResources, machine: Host, { signal }: Task): Promise<void> {
  const isLoaded = async (): Promise<boolean> =>
    (await machine.run("test -d /proc/sys/net/bridge", { signal })).code === 0;
  if (await isLoaded()) return;
  const name = nameOf(resources, "bridge", "filter");
  await removeOwned(resources, "network", signal, (found) => found === name);
  const apart = ["--internal", "--opt", "com.docker.network.bridge.enable_icc=false"];
  const { stderr } = await create(resources, [...apart, name], signal);
  if (await isLoaded()) return;
  throw new BootkeelError("docker.kernel-module", "the engine's kernel has not loaded br_netfilter", {
    where: resources.engine.label,
    evidence: lastLines(stderr, 2),
    fix: "On the engine's host, run `modprobe br_netfilter`, and name the module in /etc/modules-load.d.",
  });
}
