// The fields that Bootkeel reads, and no more. Aliases rather than interfaces, so that parts fit where JSON is wanted.

import type { JsonObject } from "../base/json.ts";
import type { Labels, Selector } from "./selector.ts";

export type Owner = {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid?: string;
};

export type Stored = {
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string;
    readonly uid?: string;
    readonly resourceVersion?: string;
    readonly generation?: number;
    readonly creationTimestamp?: string;
    readonly deletionTimestamp?: string;
    readonly labels?: Readonly<Record<string, string>>;
    readonly annotations?: Readonly<Record<string, string>>;
    readonly ownerReferences?: readonly (Owner & { readonly controller?: boolean })[];
  };
};

export type Condition = {
  readonly type: string;
  readonly status: "True" | "False" | "Unknown";
  readonly reason?: string;
  readonly message?: string;
  readonly lastTransitionTime?: string;
};

export type Taint = { readonly key: string; readonly value?: string; readonly effect: string };

export type Node = Stored & {
  readonly spec?: {
    readonly podCIDR?: string;
    readonly podCIDRs?: readonly string[];
    readonly providerID?: string;
    readonly taints?: readonly Taint[];
    readonly unschedulable?: boolean;
  };
  readonly status?: {
    readonly conditions?: readonly Condition[];
    readonly addresses?: readonly { readonly type: string; readonly address: string }[];
    readonly nodeInfo?: { readonly kubeletVersion: string; readonly bootID: string };
  };
};

type ContainerState = { readonly reason?: string; readonly message?: string; readonly exitCode?: number };

export type ContainerStatus = {
  readonly name: string;
  readonly ready: boolean;
  readonly restartCount: number;
  readonly containerID?: string;
  readonly state?: { readonly waiting?: ContainerState; readonly terminated?: ContainerState };
};

export type Toleration = Partial<Taint> & { readonly operator?: string };

export type NodeSelector = {
  readonly nodeSelectorTerms: readonly {
    readonly matchExpressions?: Selector["matchExpressions"];
    readonly matchFields?: Selector["matchExpressions"];
  }[];
};

export type Container = {
  readonly image: string;
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly restartPolicy?: string;
  readonly ports?: readonly {
    readonly name?: string;
    readonly protocol?: string;
    readonly containerPort: number;
    readonly hostPort?: number;
  }[];
};

export type Pod = Stored & {
  readonly spec: {
    readonly containers?: readonly Container[];
    readonly initContainers?: readonly Container[];
    readonly nodeName?: string;
    readonly hostNetwork?: boolean;
    readonly nodeSelector?: Labels;
    readonly tolerations?: readonly Toleration[];
    readonly affinity?: {
      readonly nodeAffinity?: { readonly requiredDuringSchedulingIgnoredDuringExecution?: NodeSelector };
    };
    readonly volumes?: readonly {
      readonly name: string;
      readonly emptyDir?: JsonObject;
      readonly persistentVolumeClaim?: { readonly claimName: string };
      readonly projected?: {
        readonly sources?: readonly { readonly serviceAccountToken?: { readonly expirationSeconds?: number } }[];
      };
    }[];
  };
  readonly status?: {
    readonly phase?: "Pending" | "Running" | "Succeeded" | "Failed" | "Unknown";
    readonly hostIPs?: readonly { readonly ip: string }[];
    readonly podIP?: string;
    readonly podIPs?: readonly { readonly ip: string }[];
    readonly conditions?: readonly Condition[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
    readonly containerStatuses?: readonly ContainerStatus[];
  };
};

export type Service = Stored & {
  readonly spec: {
    readonly type?: string;
    readonly clusterIP?: string;
    readonly externalIPs?: readonly string[];
    readonly ports?: readonly { readonly protocol?: string; readonly port: number; readonly nodePort?: number }[];
    readonly loadBalancerClass?: string;
    readonly loadBalancerIP?: string;
    readonly ipFamilies?: readonly string[];
    readonly externalTrafficPolicy?: string;
  };
  readonly status?: { readonly loadBalancer?: { readonly ingress?: readonly { readonly ip?: string }[] } };
};

export type Volume = Stored & {
  readonly spec: {
    readonly persistentVolumeReclaimPolicy: string;
    readonly local?: { readonly path: string };
    readonly csi?: { readonly driver: string };
    readonly claimRef?: { readonly namespace: string; readonly name: string; readonly uid?: string };
    readonly nodeAffinity?: { readonly required?: NodeSelector };
  };
  readonly status?: { readonly phase?: string; readonly lastPhaseTransitionTime?: string };
};

export type KubeEvent = Stored & {
  readonly involvedObject: { readonly name: string; readonly uid?: string };
  readonly type?: string;
  readonly reason?: string;
  readonly message?: string;
  readonly lastTimestamp?: string;
};

export type CertificateSigningRequest = Stored & {
  readonly spec: {
    /** PEM, in base64. */
    readonly request: string;
    readonly signerName: string;
    readonly usages?: readonly string[];
    /** Set by the API server from the requester's credentials. */
    readonly username?: string;
    readonly groups?: readonly string[];
  };
  readonly status?: { readonly conditions?: readonly Condition[]; readonly certificate?: string };
};

/** A Deployment, DaemonSet, StatefulSet, Job or lone Pod: each has some of these. */
export type Workload = Stored & {
  readonly spec?: {
    readonly replicas?: number;
    readonly paused?: boolean;
    readonly suspend?: boolean;
    readonly selector?: Selector;
    readonly updateStrategy?: { readonly type?: string; readonly rollingUpdate?: { readonly partition?: number } };
    readonly template?: { readonly metadata?: { readonly labels?: Labels }; readonly spec?: Pod["spec"] };
  };
  readonly status?: {
    readonly observedGeneration?: number;
    readonly replicas?: number;
    readonly updatedReplicas?: number;
    readonly readyReplicas?: number;
    readonly desiredNumberScheduled?: number;
    readonly currentNumberScheduled?: number;
    readonly updatedNumberScheduled?: number;
    readonly numberReady?: number;
    readonly phase?: string;
    readonly conditions?: readonly Condition[];
  };
};

export type ConfigMap = Stored & { readonly data?: Readonly<Record<string, string>> };

export function conditionOf(object: Node | Pod, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function isReady(object: Node | Pod): boolean {
  return conditionOf(object, "Ready")?.status === "True";
}

/** A Node may be made ahead of its kubelet. */
export function hasJoined(node: Node | undefined): boolean {
  return Boolean(node?.status?.nodeInfo?.kubeletVersion);
}
