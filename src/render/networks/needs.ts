import { basename } from "node:path/posix";
import type { Network } from "../../config/cluster.ts";
import { PATHS } from "../paths.ts";

/** What a pod network needs of each machine, besides its ports. */
export interface NetworkNeeds {
  /** Those that it cannot count on the kernel to load unasked. */
  readonly modules: readonly string[];
  /** Patterns for the names of its links, which network managers must leave alone. */
  readonly links: readonly string[];
  /** The name of its file in /etc/cni/net.d. */
  readonly cniConfig?: string;
}

const NEEDS: Readonly<Record<Network["provider"], NetworkNeeds>> = {
  builtin: { modules: [], links: [], cniConfig: basename(PATHS.cniConfig) },
  none: { modules: [], links: [] },
  flannel: { modules: [], links: ["flannel*", "cni0"], cniConfig: "10-flannel.conflist" },
  calico: { modules: ["ip_set"], links: ["cali*", "vxlan*.calico"], cniConfig: "10-calico.conflist" },
  cilium: {
    modules: ["cls_bpf", "sch_ingress"],
    links: ["cilium_*", "lxc_health", "lxc????????????"],
    cniConfig: "05-cilium.conflist",
  },
};

export function networkNeeds({ provider, encapsulation }: Network): NetworkNeeds {
  const needs = NEEDS[provider];
  const wraps = provider !== "none" && encapsulation !== "none";
  return { ...needs, modules: [...(wraps ? ["vxlan"] : []), ...needs.modules] };
}
