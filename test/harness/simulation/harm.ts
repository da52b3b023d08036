import { GENERATION_LABEL, POOL_LABEL } from "../../../src/config/boot.ts";
import { isCordonedByUs, isCordonedFor } from "../../../src/kube/drain/cordon.ts";
import type { Node } from "../../../src/kube/types.ts";
import { minorsBetween } from "../../../src/release/upgrades.ts";
import { PATHS } from "../../../src/render/paths.ts";
import { calls, isKubeadms } from "./kubeadm.ts";
import { harmToWorkload } from "./workload.ts";
import { accepts, hasQuorum, serves, type World } from "./world.ts";

export function nodesOf(world: World): Node[] {
  return Object.entries(world.objects).flatMap(([path, node]) =>
    path.startsWith("/api/v1/nodes/") ? [node as Node] : [],
  );
}

export function isOfGroup({ metadata }: Node): boolean {
  return metadata.labels?.[GENERATION_LABEL] !== undefined;
}

/** What must never be true of a cluster that is in service, if it is. */
export function harmIn(world: World, maxUnavailable: number): string | undefined {
  if (!world.inService) return undefined;
  const machines = Object.values(world.machines);
  const controllers = machines.filter(({ installed }) => installed["kube-apiserver"]);
  // With fewer than three members, a restart cannot but interrupt the API.
  if (world.members.filter(({ isLearner }) => !isLearner).length >= 3) {
    if (!machines.some((machine) => hasQuorum(world, machine))) return "etcd has no quorum";
    if (controllers.length >= 3 && !controllers.some((machine) => serves(world, machine)))
      return "no API server serves";
  }
  const drained = nodesOf(world).filter((node) => isCordonedByUs(node) && !isCordonedFor(node, "missed-upgrade"));
  if (drained.filter((node) => !isOfGroup(node)).length > maxUnavailable) return "too many Nodes are cordoned";
  const pools = (nodes: readonly Node[]): unknown[] => nodes.map(({ metadata }) => metadata.labels?.[POOL_LABEL]);
  const open = pools(nodesOf(world).filter((node) => !drained.includes(node)));
  if (pools(drained.filter(isOfGroup)).some((pool) => !open.includes(pool)))
    return "a group is cordoned with no successor";

  for (const controller of controllers) {
    const api = controller.running["kube-apiserver"];
    for (const { name, running, kubeadm } of api ? machines : []) {
      const { kubelet, "kube-apiserver": other } = running;
      if (api && other && minorsBetween(api.kubernetes, other.kubernetes) > 1)
        return "API servers are two minors apart";
      if (!api || !kubelet) continue;
      if (minorsBetween(api.kubernetes, kubelet.kubernetes) > 0)
        return `${name}'s kubelet is ahead of ${controller.name}`;
      // With one controller, an API that is down comes back before anything else is looked after.
      if (controllers.length >= 3 && (!calls(kubelet, controller) || (isKubeadms(api) && !kubeadm?.hasProxy)))
        return `${name} calls kubeadm's API server on ${controller.name} by a name that its certificate lacks`;
      const own = Object.entries(kubelet.certificates).find(([path]) => !/(ca|issuer)\.crt$/.test(path))?.[1];
      const trusted =
        accepts(api.certificates[PATHS.ca], own) &&
        accepts(kubelet.certificates[PATHS.ca], api.certificates[`${PATHS.pki}/apiserver.crt`]);
      if (!trusted) return `${name}'s kubelet and ${controller.name}'s API server do not trust each other`;
    }
  }
  return harmToWorkload(world);
}
