import type { JsonObject } from "../../../base/json.ts";
import type { Secret } from "../../../base/secret.ts";
import type { EtcdMember } from "../../../etcd/client.ts";
import type { Node } from "../../../kube/types.ts";

export interface SurveyedFile {
  readonly content: Secret;
  /** In octal. */
  readonly mode: string;
}

/** What is on one machine. */
export interface MachineSurvey {
  readonly label: string;
  readonly hostname: string;
  /** By which the takeover knows that nothing has changed since. */
  readonly digest: string;
  /** Those of `claimed`, `own-cas`, `flex-volumes` and `cni-uses-proxy-chain` that machine.sh found. */
  readonly traits: readonly string[];
  /** The running kubelet's words. Empty if none runs. */
  readonly kubelet: readonly string[];
  /** The names in its environment, but for those from drop-ins that the takeover leaves in force. */
  readonly kubeletVariables: readonly string[];
  /** The names of the settings in those parts of its unit that the takeover replaces. */
  readonly kubeletDirectives: readonly string[];
  /** By path: the static pods, the kubelet's configuration, and the files that those name. */
  readonly files: Readonly<Record<string, SurveyedFile>>;
}

export interface SurveyedNode {
  readonly node: Node;
  readonly machine: MachineSurvey;
  /** Control-plane nodes only: what their servers say of themselves. */
  readonly apiVersion?: string;
  readonly etcdVersion?: string;
}

export interface SurveyedService {
  /** `NAMESPACE/NAME` */
  readonly name: string;
  readonly clusterIP?: string;
  readonly hasExternalIPs: boolean;
}

/** All that `adopt` reads of a cluster. */
export interface Survey {
  /** The machine that the user named comes first. */
  readonly nodes: readonly SurveyedNode[];
  /** Empty where etcd is external. */
  readonly members: readonly EtcdMember[];
  /** By `KIND/NAME`, all in kube-system. */
  readonly objects: Readonly<Record<string, JsonObject | undefined>>;
  /** Those that the takeover replaces, for the way back. */
  readonly replaced: readonly JsonObject[];
  /** The PodDisruptionBudgets of kube-system. */
  readonly budgets: readonly JsonObject[];
  readonly services: readonly SurveyedService[];
  /** Of some pods that are on the pod network. */
  readonly podAddresses: readonly string[];
}
