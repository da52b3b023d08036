/** What the agent on one machine is told. It runs the roles that are present. */
export interface AgentConfig {
  readonly version: 1;
  readonly machine: string;
  readonly addresses: readonly string[];
  readonly api: { readonly server: string; readonly ca: string };
  /** May read the inventory, and nothing else. */
  readonly reader: AgentIdentity;
  readonly network?: {
    readonly podRanges: readonly string[];
    readonly clusterRanges: readonly string[];
    readonly encapsulation: "auto" | "vxlan" | "none";
    readonly mtu: number;
  };
  /** The file that holds `balancerBackends` of the inventory's controllers. */
  readonly balancer: { readonly backends: string };
  /** Controllers only: approves kubelets' certificate requests. */
  readonly approver?: AgentIdentity;
  /** Controllers only: gives Nodes their labels, taints and pod ranges. */
  readonly nodes?: AgentIdentity;
}

/** Paths on the machine. */
export interface AgentIdentity {
  readonly cert: string;
  readonly key: string;
}

export const AGENT_CONFIG_PATH = "/etc/bootkeel/agent.json";
