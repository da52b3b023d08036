import type { Labels, Selector } from "../../../kube/selector.ts";
import type { Pod, Stored } from "../../../kube/types.ts";
import { canonicalAddress } from "../../../net/address.ts";

export type { Labels, Selector };

export type IpBlock = { readonly cidr: string; readonly except?: readonly string[] };
export type Peer = {
  readonly podSelector?: Selector;
  readonly namespaceSelector?: Selector;
  readonly ipBlock?: IpBlock;
};
export type PolicyPort = { readonly protocol?: string; readonly port?: number | string; readonly endPort?: number };

export type PolicySpec = {
  readonly podSelector?: Selector;
  readonly policyTypes?: readonly string[];
  readonly ingress?: readonly { readonly from?: readonly Peer[]; readonly ports?: readonly PolicyPort[] }[];
  readonly egress?: readonly { readonly to?: readonly Peer[]; readonly ports?: readonly PolicyPort[] }[];
};

export interface Policy {
  readonly namespace: string;
  readonly name: string;
  readonly spec: PolicySpec;
}

export interface NamespaceFacts {
  readonly name: string;
  readonly labels: Labels;
}

interface NamedPort {
  readonly name: string;
  readonly protocol: string;
  readonly port: number;
}

export interface PodFacts {
  /** The one that the kubelet gives to the container runtime. */
  readonly uid: string;
  readonly namespace: string;
  readonly node: string;
  readonly labels: Labels;
  readonly addresses: readonly string[];
  readonly ports: readonly NamedPort[];
}

/** All that policies depend on in the API. */
export interface World {
  readonly policies: readonly Policy[];
  readonly namespaces: readonly NamespaceFacts[];
  readonly pods: readonly PodFacts[];
}

export const EMPTY_WORLD: World = { policies: [], namespaces: [], pods: [] };

export function policyOf({ metadata, spec = {} }: Stored & { readonly spec?: PolicySpec }): Policy {
  return { namespace: metadata.namespace ?? "", name: metadata.name, spec };
}

export function namespaceFacts({ metadata: { name, labels = {} } }: Stored): NamespaceFacts {
  return { name, labels };
}

export function podFacts({ metadata, spec, status }: Pod): PodFacts {
  const sidecars = spec.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always") ?? [];
  return {
    // A static pod runs under an id of the kubelet's own, which its mirror in the API notes.
    uid: metadata.annotations?.["kubernetes.io/config.mirror"] ?? metadata.uid ?? "",
    namespace: metadata.namespace ?? "",
    node: spec.nodeName ?? "",
    labels: metadata.labels ?? {},
    addresses: status?.podIPs?.flatMap(({ ip }) => canonicalAddress(ip) ?? []) ?? [],
    ports: [...(spec.containers ?? []), ...sidecars]
      .flatMap(({ ports = [] }) => ports)
      .flatMap(({ name, protocol = "TCP", containerPort }) => (name ? [{ name, protocol, port: containerPort }] : [])),
  };
}
