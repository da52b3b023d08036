import { DURATION_PATTERN, durationMs } from "../../base/duration.ts";
import type { JsonObject } from "../../base/json.ts";
import { EVICTABLE } from "../../kube/drain/pods.ts";
import type { Stored, Volume } from "../../kube/types.ts";
import { HOSTNAME } from "../../kube/volumes/local-volumes.ts";
import { LOCAL_VOLUMES } from "../../render/addons/names.ts";

export const PROVISIONED_BY = "pv.kubernetes.io/provisioned-by";
export const NODE = "bootkeel.io/node";
/** On a volume: how long its folder stays once its claim is deleted, in place of the usual time. */
export const KEEP = "bootkeel.io/keep";

export type Claim = Stored & {
  readonly spec: {
    readonly accessModes: readonly string[];
    readonly resources: { readonly requests: { readonly storage: string } };
    readonly storageClassName?: string;
    readonly volumeName?: string;
    readonly volumeMode?: string;
    readonly dataSourceRef?: JsonObject;
    readonly selector?: JsonObject;
  };
  readonly status?: { readonly capacity?: { readonly storage: string } };
};

/** A volume's folder on its node. */
export interface Folder {
  readonly name: string;
  readonly node: string;
  readonly directory: string;
}

/** Any user may write in `data`, whatever the pod runs as. Its parent keeps the machine's own users out. */
const SCRIPTS = {
  make: 'mkdir -p "/volumes/$1/data" && chmod 700 "/volumes/$1" && chmod 777 "/volumes/$1/data"',
  wipe: 'rm -rf "/volumes/$1"',
};
export type Chore = keyof typeof SCRIPTS;

export function helperPod(chore: Chore, { name, node, directory }: Folder, image: string): JsonObject {
  const container = {
    name: chore,
    image,
    imagePullPolicy: "IfNotPresent",
    command: ["/bin/busybox", "sh", "-c", SCRIPTS[chore], chore, name],
    securityContext: {
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"], add: ["DAC_OVERRIDE", "FOWNER"] },
      seLinuxOptions: { type: "spc_t" },
    },
    volumeMounts: [{ name: "volumes", mountPath: "/volumes" }],
  };
  const spec = {
    nodeName: node,
    restartPolicy: "OnFailure",
    automountServiceAccountToken: false,
    // A node whose disk is full admits no lesser pod, and then needs this one most.
    priorityClassName: "system-node-critical",
    tolerations: [{ operator: "Exists" }],
    containers: [container],
    volumes: [{ name: "volumes", hostPath: { path: directory, type: "DirectoryOrCreate" } }],
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: `${chore}-${name}`, annotations: { [EVICTABLE]: "true" } },
    spec,
  };
}

export function volumeFor(claim: Claim, folder: Folder, hostname: string, reclaimPolicy: string): JsonObject {
  const { name, namespace, uid } = claim.metadata;
  const spec = {
    accessModes: claim.spec.accessModes,
    capacity: { storage: claim.spec.resources.requests.storage },
    storageClassName: claim.spec.storageClassName,
    persistentVolumeReclaimPolicy: reclaimPolicy,
    claimRef: { apiVersion: "v1", kind: "PersistentVolumeClaim", name, namespace, uid },
    local: { path: `${folder.directory}/${folder.name}/data` },
    nodeAffinity: {
      required: { nodeSelectorTerms: [{ matchExpressions: [{ key: HOSTNAME, operator: "In", values: [hostname] }] }] },
    },
  };
  // An ephemeral volume is meant to end with its pod, and a busy node would otherwise fill up with them.
  const isScratch = claim.metadata.ownerReferences?.some(
    (owner) => owner.kind === "Pod" && owner.controller && name.startsWith(`${owner.name}-`),
  );
  const annotations = {
    [PROVISIONED_BY]: LOCAL_VOLUMES.provisioner,
    [NODE]: folder.node,
    ...(isScratch && { [KEEP]: "0s" }),
  };
  return { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: folder.name, annotations }, spec };
}

/** Undefined for a volume that `volumeFor` did not describe, so that no other path is ever wiped. */
export function folderOf({ metadata, spec }: Volume): Folder | undefined {
  const [, directory, name] = /^(\/.+)\/(pvc-[0-9a-f-]{36})\/data$/.exec(spec.local?.path ?? "") ?? [];
  const node = metadata.annotations?.[NODE];
  return directory && node && name === metadata.name ? { name, node, directory } : undefined;
}

/** Whether its claim was deleted long enough ago. What cannot be read keeps the data. */
export function isDue({ metadata, spec, status }: Volume, keepMs: number, now = Date.now()): boolean {
  if (status?.phase !== "Released" || spec.persistentVolumeReclaimPolicy !== "Delete") return false;
  const own = metadata.annotations?.[KEEP];
  if (own !== undefined && !DURATION_PATTERN.test(own)) return false;
  const keep = own === undefined ? keepMs : durationMs(own);
  return keep === 0 || now - Date.parse(status.lastPhaseTransitionTime ?? "") >= keep;
}

/** What the claim asks for that a folder cannot give. */
export function unmetWish({ spec }: Claim): string | undefined {
  if (spec.volumeMode === "Block") return "a block device";
  if (spec.dataSourceRef) return "a copy of other data";
  if (spec.selector) return "a volume chosen by labels";
  return spec.accessModes.find((mode) => !mode.startsWith("ReadWriteOnce"));
}

export function refusalEvent({ metadata }: Claim, wish: string): JsonObject {
  const { name, namespace, uid } = metadata;
  return {
    metadata: { name: `unmet-${uid}` },
    involvedObject: { apiVersion: "v1", kind: "PersistentVolumeClaim", name, namespace, uid },
    type: "Warning",
    reason: "ProvisioningFailed",
    message: `A local volume is a new folder on one node, and cannot be ${wish}.`,
    source: { component: LOCAL_VOLUMES.provisioner },
  };
}
