import type { JsonObject } from "../../base/json.ts";
import type { Container as PlainContainer, Pod } from "../../kube/types.ts";
import { REVISION_VARIABLE } from "../../render/machine-config.ts";
import {
  CHECKPOINT_ANNOTATION,
  CHECKPOINT_REVISION,
  checkpointKey,
  controlPlaneKey,
  HOSTABLE,
  type Hostable,
  PORT_SHARING_FLAG,
} from "../../render/self-hosting/names.ts";
import { isTokenVolume, sourcesOf, type Volume } from "./volumes.ts";

type Variable = {
  readonly name: string;
  readonly value?: string;
  readonly valueFrom?: {
    readonly fieldRef?: { readonly fieldPath: string };
    readonly secretKeyRef?: JsonObject;
    readonly configMapKeyRef?: JsonObject;
  };
};

type Container = PlainContainer & {
  readonly name: string;
  readonly env?: readonly Variable[];
  readonly envFrom?: readonly JsonObject[];
  readonly volumeMounts?: readonly { readonly name: string; readonly readOnly?: boolean }[];
};

export type PodSpec = {
  readonly containers: readonly Container[];
  readonly initContainers?: readonly Container[];
  readonly volumes?: readonly Volume[];
  readonly hostNetwork?: boolean;
  readonly restartPolicy?: string;
  readonly securityContext?: { readonly fsGroup?: number };
  readonly resourceClaims?: readonly JsonObject[];
};

export type WholePod = Omit<Pod, "spec"> & { readonly spec: PodSpec };

/** They need the API, or only say where the pod goes. */
const DROPPED = new Set([
  "affinity",
  "automountServiceAccountToken",
  "ephemeralContainers",
  "imagePullSecrets",
  "nodeName",
  "nodeSelector",
  "serviceAccount",
  "serviceAccountName",
  "topologySpreadConstraints",
]);
const LOCAL_VOLUMES = ["hostPath", "emptyDir", "downwardAPI"];

export function vitalName(key: string): Hostable | undefined {
  return HOSTABLE.find((name) => controlPlaneKey(name) === key);
}

/** The checkpoint that this pod is a parent of, if any. Kubernetes reserves the prefix `kube-` for system namespaces. */
export function keyOf({ metadata, status }: WholePod): string | undefined {
  const { name, namespace = "", annotations = {}, labels = {}, ownerReferences = [] } = metadata;
  const over = metadata.deletionTimestamp || status?.phase === "Failed" || status?.phase === "Succeeded";
  if (over || !namespace.startsWith("kube-") || "kubernetes.io/config.mirror" in annotations) return undefined;
  const owner = ownerReferences.find(({ controller }) => controller);
  const workload =
    owner?.kind === "DaemonSet" || owner?.kind === "ReplicaSet"
      ? owner.name.replace(`-${labels["pod-template-hash"]}`, "")
      : name;
  const key = checkpointKey(namespace, workload);
  return (vitalName(key) ? owner?.kind === "DaemonSet" : annotations[CHECKPOINT_ANNOTATION] === "true")
    ? key
    : undefined;
}

/** Why no static pod could stand in for this one. */
export function obstacleIn(spec: PodSpec): string | undefined {
  if ((spec.restartPolicy ?? "Always") !== "Always") return "it is meant to end";
  if (spec.resourceClaims?.length) return "it has resource claims";
  const volume = spec.volumes?.find(
    (each) => !isTokenVolume(each) && !sourcesOf(each) && !LOCAL_VOLUMES.some((kind) => kind in each),
  );
  if (volume) return `its volume ${volume.name} needs the API`;
  // The kubelet publishes a static pod's spec, so a Secret's value may not be written into one.
  const reader = [...(spec.initContainers ?? []), ...spec.containers].find(
    ({ env = [], envFrom = [] }) =>
      envFrom.length > 0 || env.some(({ valueFrom }) => valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef),
  );
  return reader && `its container ${reader.name} takes variables from a Secret or ConfigMap; mount that instead`;
}

export function holdsHostPorts({ hostNetwork = false, containers }: PodSpec): boolean {
  return hostNetwork || containers.some(({ ports = [] }) => ports.some(({ hostPort }) => hostPort));
}

/** The spec of a static pod that needs no API. Its Secrets and ConfigMaps are in the folders that `folderOf` names. */
export function standaloneSpec(
  spec: PodSpec,
  where: { readonly address: string; readonly vital?: Hostable; readonly folderOf: (volume: string) => string },
): PodSpec {
  const all = spec.volumes ?? [];
  const tokens = new Set(all.filter(isTokenVolume).map(({ name }) => name));
  const copied = new Set(all.filter(sourcesOf).map(({ name }) => name));
  const standalone = (container: Container): Container => ({
    ...container,
    // Whatever an edit did to the flag, a checkpoint must never keep a parent from its port. The last flag wins.
    ...(container.name === where.vital && { args: [...(container.args ?? []), `--${PORT_SHARING_FLAG}=true`] }),
    env: container.env?.map((variable) => resolved(variable, where)),
    volumeMounts: container.volumeMounts
      ?.filter(({ name }) => !tokens.has(name))
      .map((mount) => (copied.has(mount.name) ? { ...mount, readOnly: true } : mount)),
  });
  return {
    ...Object.fromEntries(Object.entries(spec).filter(([field]) => !DROPPED.has(field))),
    initContainers: spec.initContainers?.map(standalone),
    containers: spec.containers.map(standalone),
    volumes: all
      .filter(({ name }) => !tokens.has(name))
      .map((volume) =>
        copied.has(volume.name)
          ? { name: volume.name, hostPath: { path: where.folderOf(volume.name), type: "Directory" } }
          : volume,
      ),
  };
}

function resolved(variable: Variable, where: { readonly address: string; readonly vital?: Hostable }): Variable {
  const { name, valueFrom } = variable;
  if (where.vital && name === REVISION_VARIABLE) return { name, value: `${where.vital}:${CHECKPOINT_REVISION}` };
  // A kubelet learns its own address from its Node.
  return valueFrom?.fieldRef?.fieldPath === "status.hostIP" ? { name, value: where.address } : variable;
}
