import type { KubeObject } from "../../kube/objects.ts";
import { isReady, type Node, type Pod, type Workload } from "../../kube/types.ts";
import type { ImageName, Release } from "../../release/release.ts";
import { compareVersions } from "../../release/table.ts";
import { HOSTABLE } from "../../render/self-hosting/names.ts";
import type { Rendered } from "./local-state.ts";

export interface ComponentHealth {
  readonly name: string;
  /** The oldest that runs. */
  readonly version: string;
  readonly available: boolean;
  readonly progressing: boolean;
  readonly degraded: boolean;
  readonly message: string;
}

export interface LiveParts {
  readonly nodes: readonly Node[];
  /** Those of etcd and the control plane. */
  readonly pods: readonly Pod[];
  /** The release's workloads that exist. */
  readonly workloads: readonly KubeObject[];
}

interface Count {
  readonly name: string;
  readonly versions: readonly string[];
  readonly target: string;
  readonly ready: number;
  readonly wanted: number;
  readonly needed?: number;
  readonly isRolling?: boolean;
}

/** The release's workloads that are components of their own. */
export const WORKLOADS = ["kube-proxy", "coredns"] as const;

export function kubeletVersion(node: Node | undefined): string | undefined {
  return /\d+\.\d+\.\d+/.exec(node?.status?.nodeInfo?.kubeletVersion ?? "")?.[0];
}

/** `to` is the release that is installed, or that is being installed over `from`. */
export function componentHealth(
  from: Release,
  to: Pick<Rendered, "release" | "configs" | "objects">,
  { nodes, pods, workloads }: LiveParts,
): ComponentHealth[] {
  const { release } = to;
  const versionIn = (name: ImageName, spec: Pod["spec"] | undefined): string => {
    const image = spec?.containers?.[0]?.image ?? "";
    return [release, from].find(({ images }) => images[name].reference === image)?.images[name].version ?? image;
  };
  const readyNodes = new Set(nodes.filter(isReady).map(({ metadata }) => metadata.name));
  const onMachines = (["etcd", ...HOSTABLE] as const).flatMap((name): Count[] => {
    const desired = to.configs.filter(({ components }) => components.some((each) => each.name === name)).length;
    // A pod's status outlives its machine.
    const serving = pods.filter(
      (pod) => pod.metadata.labels?.component === name && isReady(pod) && readyNodes.has(pod.spec.nodeName ?? ""),
    );
    const ready = new Set(serving.map(({ spec }) => spec.nodeName)).size;
    const versions = serving.map(({ spec }) => versionIn(name, spec));
    const needed = name === "etcd" ? Math.floor(desired / 2) + 1 : 1;
    return desired > 0
      ? [{ name, versions, target: release.images[name].version, ready, wanted: desired, needed }]
      : [];
  });
  const own = nodes.filter(({ metadata }) => to.configs.some(({ machine }) => machine.name === metadata.name));
  const kubelets: Count = {
    name: "kubelet",
    versions: own.flatMap((node) => kubeletVersion(node) ?? []),
    target: release.kubernetes,
    ready: own.filter(isReady).length,
    wanted: to.configs.length,
  };
  const inCluster = WORKLOADS.filter((name) => to.objects.some(({ metadata }) => metadata.name === name)).map(
    (name): Count => {
      const target = release.images[name].version;
      const live = workloads.find(({ metadata }) => metadata.name === name);
      if (!live) return { name, versions: [], target, ready: 0, wanted: 1 };
      const versions = [versionIn(name, (live as Workload).spec?.template?.spec)];
      return { name, versions, target, ...replicasOf(live) };
    },
  );
  const isUpdating = from.kubernetes !== release.kubernetes;
  return [...onMachines, kubelets, ...inCluster].map((count) => healthOf(count, isUpdating));
}

function replicasOf(workload: KubeObject): Pick<Count, "ready" | "wanted" | "isRolling"> {
  const { spec, status } = workload as Workload;
  if (workload.kind === "Deployment") {
    const isRolling = (status?.updatedReplicas ?? 0) < (status?.replicas ?? 0);
    return { ready: status?.readyReplicas ?? 0, wanted: spec?.replicas ?? 1, isRolling };
  }
  const wanted = status?.desiredNumberScheduled ?? 1;
  return { ready: status?.numberReady ?? 0, wanted, isRolling: (status?.updatedNumberScheduled ?? 0) < wanted };
}

/** An update takes one out at a time, so meanwhile only a component that is not available counts as degraded. */
function healthOf(
  { name, versions, target, ready, wanted: desired, needed = 1, isRolling = false }: Count,
  isUpdating: boolean,
): ComponentHealth {
  const isBehind = isUpdating && versions.some((version) => version !== target);
  const available = ready >= needed;
  return {
    name,
    version: versions.toSorted(compareVersions)[0] ?? "",
    available,
    progressing: isBehind || isRolling,
    degraded: !available || (ready < desired && !isUpdating && !isRolling),
    message: `${Math.min(ready, desired)} of ${desired} ready${isBehind ? `, on the way to ${target}` : ""}`,
  };
}
