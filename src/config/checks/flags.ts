import { isJsonObject, type Json } from "../../base/json.ts";
import type { Cluster, ComponentKey, Flags } from "../cluster.ts";
import type { Path, Problem } from "../problem.ts";
import { type Check, conflict, settingsBlocks } from "./check.ts";

export const flagChecks: readonly Check[] = [{ needs: [], problems: clashingFlags }];

interface Rule {
  readonly flag: RegExp;
  /** Given the flag's values, split at commas. Left out, every value clashes. */
  readonly when?: (values: readonly string[]) => boolean;
  readonly message: string;
  readonly fix: string;
}

const isOn = (values: readonly string[]): boolean => values.some((value) => !/^(false|f|0)$/i.test(value));
const isOff = (values: readonly string[]): boolean => values.some((value) => !/^(true|t|1)$/i.test(value));

function ownedBy(flag: RegExp, key: string): Rule {
  return { flag, message: "is set by Bootkeel, and other parts depend on it", fix: `Use ${key} in its place.` };
}

const AUTHENTICATION = "clashes with the AuthenticationConfiguration that Bootkeel writes";
const OPEN_KUBELET = { message: "would open the kubelet's API to anyone", fix: "Remove it." };

const RULES: Readonly<Partial<Record<ComponentKey | "kubelet", readonly Rule[]>>> = {
  apiServer: [
    {
      flag: /^anonymous-auth$/,
      message: AUTHENTICATION,
      fix: "Remove it: anonymous requests reach only health checks.",
    },
    { flag: /^(oidc-|authentication-config$)/, message: AUTHENTICATION, fix: "Use security.oidc in its place." },
    {
      flag: /^authorization-mode$/,
      when: (modes) => !modes.includes("Node") || !modes.includes("RBAC") || modes.includes("AlwaysAllow"),
      message: "must keep Node and RBAC, and cannot hold AlwaysAllow",
      fix: "Add to them, as in Node,RBAC,Webhook.",
    },
    {
      flag: /^authorization-config$/,
      message: "clashes with the authorization-mode that Bootkeel sets",
      fix: "Add to that flag, as in authorization-mode: Node,RBAC,Webhook.",
    },
    {
      flag: /^disable-admission-plugins$/,
      when: (plugins) => plugins.includes("NodeRestriction") || plugins.includes("PodSecurity"),
      message: "cannot turn off NodeRestriction or PodSecurity",
      fix: "To let privileged pods run, set security.podSecurity.",
    },
    ownedBy(/^service-cluster-ip-range$/, "network.serviceCIDR"),
    ownedBy(/^etcd-(servers|cafile|certfile|keyfile)$/, "etcd.external"),
    ownedBy(/^secure-port$/, "a balancer named in controlPlane.endpoint"),
    ownedBy(/^client-ca-file$/, "security.authorities"),
  ],
  controllerManager: [
    ownedBy(/^(allocate-node-cidrs|cluster-cidr|node-cidr-mask-size.*)$/, "network.podCIDR and network.nodePrefix"),
    ownedBy(/^service-cluster-ip-range$/, "network.serviceCIDR"),
  ],
  etcd: [
    { flag: /^(peer-)?client-cert-auth$/, when: isOff, message: "would turn off mutual TLS", fix: "Remove it." },
    ownedBy(/^(name|initial-cluster.*|force-new-cluster)$/, "the list of machines"),
    ownedBy(/^data-dir$/, "etcd.dataDir"),
  ],
  kubeProxy: [
    {
      flag: /^(?!(v|vmodule|log-.*|logging-format|config)$)/,
      message: "would be ignored, because kube-proxy reads all but its log settings from a file",
      fix: "Set its field in components.kubeProxy.config.",
    },
  ],
  kubelet: [
    { flag: /^anonymous-auth$/, when: isOn, ...OPEN_KUBELET },
    { flag: /^authorization-mode$/, when: (modes) => modes.includes("AlwaysAllow"), ...OPEN_KUBELET },
    ownedBy(/^hostname-override$/, "the machine's name"),
    ownedBy(/^node-ip$/, "the machine's address"),
  ],
};

function* clashingFlags(cluster: Cluster): Iterable<Problem> {
  for (const [key, { flags }] of Object.entries(cluster.components)) {
    yield* clashes(["components", key, "flags"], flags, RULES[key as ComponentKey]);
  }
  const { mode = "nftables" } = cluster.components.kubeProxy.config ?? {};
  if (mode !== "nftables") {
    const refusal = { message: "must stay nftables, the only mode that machines are prepared for", fix: "Remove it." };
    yield flagClash(["components", "kubeProxy", "config", "mode"], refusal);
  }
  for (const [path, { kubelet }] of settingsBlocks(cluster)) {
    yield* clashes([...path, "kubelet", "flags"], kubelet?.flags ?? {}, RULES.kubelet);
    for (const [field, unsafe] of OPEN_KUBELET_FIELDS) {
      const value = field.reduce<Json | undefined>(
        (at, key) => (isJsonObject(at) ? at[key] : undefined),
        kubelet?.config,
      );
      if (value === unsafe) yield flagClash([...path, "kubelet", "config", ...field], OPEN_KUBELET);
    }
  }
}

const OPEN_KUBELET_FIELDS = [
  [["authentication", "anonymous", "enabled"], true],
  [["authorization", "mode"], "AlwaysAllow"],
] as const;

function* clashes(path: Path, flags: Flags, rules: readonly Rule[] = []): Iterable<Problem> {
  for (const [name, value] of Object.entries(flags)) {
    const values = [value].flat().flatMap((one) => one.split(","));
    // Kubernetes reads an underscore in a flag's name as a hyphen.
    const rule = rules.find(({ flag, when }) => flag.test(name.replaceAll("_", "-")) && (when?.(values) ?? true));
    if (rule) yield flagClash([...path, name], rule);
  }
}

function flagClash(path: Path, { message, fix }: Pick<Rule, "message" | "fix">): Problem {
  return conflict(path, message, fix, "config.flag-clash");
}
