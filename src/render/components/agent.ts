import { listOf } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import { familyOf } from "../../net/address.ts";
import { addonRoles } from "../addons/agent-roles.ts";
import { AGENT_CONFIG_PATH, type AgentConfig } from "../agent-config.ts";
import { backupRole, etcdOf } from "../backup.ts";
import { type Context, podMtu } from "../context.ts";
import { AGENT_RUNTIME_NAME } from "../host/network-report.ts";
import { PLACEHOLDER } from "../join/placeholder.ts";
import { joinRole } from "../join/role.ts";
import type { Component, MachineFile } from "../machine-config.ts";
import { nodeControllerFiles } from "../operator/units.ts";
import { rebootSettings, rollsUpdates } from "../os-updates.ts";
import { PATHS, pairAt, UNITS } from "../paths.ts";
import { BALANCER_URL } from "../ports.ts";
import { CHECKPOINTS, CHECKPOINTS_README } from "../self-hosting/names.ts";
import { file, pairFiles, passive, toJson } from "./component.ts";
import { nodeCommand, unitComponent } from "./unit.ts";

const READER = pairAt(`${PATHS.agentPki}/agent`);
const APPROVER = pairAt(`${PATHS.agentPki}/approver`);
const NODES = pairAt(`${PATHS.agentPki}/nodes`);
const CHECKPOINTER = pairAt(`${PATHS.agentPki}/checkpointer`);

export function agent(context: Context, machine: Machine): Component {
  const { credentials, release } = context;
  const controls = machine.role === "control-plane";
  const backup = backupRole(context, machine);
  const checkpoints = controls && context.cluster.controlPlane.mode === "selfHosted";
  const addons = addonRoles(context, machine);
  const join = joinRole(context, machine, READER);
  // A pool's instance has no object of its own, and takes no update.
  const nodeController = machine.name === PLACEHOLDER.name ? [] : nodeControllerFiles(context, machine);
  return unitComponent({
    name: "agent",
    unit: {
      Description: "Bootkeel agent",
      Wants: `network-online.target ${UNITS.host}`,
      After: `network-online.target ${UNITS.host}`,
    },
    service: {
      ExecStart: nodeCommand(release, [PATHS.agentCode]),
      Restart: "always",
      RestartSec: 2,
      // Routes and firewall rules; finding the balancer's process and telling it to reload.
      CapabilityBoundingSet: "CAP_NET_ADMIN CAP_NET_RAW CAP_KILL CAP_SYS_PTRACE CAP_DAC_READ_SEARCH",
      NoNewPrivileges: "yes",
      ProtectSystem: "strict",
      ReadWritePaths: [
        PATHS.balancer,
        "-/run/xtables.lock",
        ...(checkpoints ? [`-${CHECKPOINTS}`, `-${PATHS.manifests}`] : []),
        ...(controls && (nodeController.length > 0 || rollsUpdates(context)) ? [`-${PATHS.run}`] : []),
        ...(backup ? [`-${backup.settings.directory}`] : []),
      ],
      EnvironmentFile: backup?.environmentFile,
      StateDirectory: "bootkeel/agent",
      RuntimeDirectory: AGENT_RUNTIME_NAME,
      ProtectHome: "yes",
      PrivateTmp: "yes",
      LockPersonality: "yes",
      RestrictNamespaces: "yes",
      RestrictSUIDSGID: "yes",
      RestrictAddressFamilies: "AF_UNIX AF_INET AF_INET6 AF_NETLINK",
      SystemCallFilter: "~@debug @module @mount @reboot @swap",
    },
    files: [
      ...context.shared(["agent"], () => [
        file(PATHS.agentCode, context.agentCode),
        file(PATHS.ca, credentials.authority("kubernetes").bundle),
      ]),
      file(
        AGENT_CONFIG_PATH,
        toJson({
          ...config(context, machine),
          ...addons.settings,
          backup: backup?.settings,
          etcd: controls && !context.cluster.etcd.external ? etcdOf(context, machine) : undefined,
          checkpointer: checkpoints ? CHECKPOINTER : undefined,
          ...join.settings,
          nodeController: nodeController.length > 0 || undefined,
        }),
      ),
      ...(backup?.files ?? []),
      ...(checkpoints ? checkpointerFiles(context, machine) : []),
      ...addons.files,
      ...join.files,
      ...nodeController,
      ...pairFiles(credentials, `agent/${machine.name}`, READER),
      ...(controls ? pairFiles(credentials, `approver/${machine.name}`, APPROVER) : []),
      ...(controls ? pairFiles(credentials, `nodes/${machine.name}`, NODES) : []),
    ],
    programs: ["node"],
    images: context.cluster.addons.loadBalancer ? ["keepalived"] : [],
  });
}

/** It speaks as its own Node, which may read just that Node's pods and what they mount, with no binding to lose. */
function checkpointerFiles({ credentials }: Context, machine: Machine): MachineFile[] {
  return [
    ...pairFiles(credentials, `kubelet/${machine.name}`, CHECKPOINTER),
    passive(file(CHECKPOINTS_README, "The last healthy pods. To run them: bootkeel control-plane recover\n")),
  ];
}

function config(context: Context, machine: Machine): AgentConfig {
  const { provider, podCIDR, serviceCIDR, encapsulation, kubeProxyReplacement } = context.cluster.network;
  const podRanges = context.podRanges[machine.name] ?? [];
  return {
    version: 1,
    machine: machine.name,
    addresses: machine.addresses,
    api: { server: BALANCER_URL, ca: PATHS.ca },
    reader: READER,
    balancer: { backends: PATHS.balancerBackends },
    ...(machine.settings.containerd?.use !== "existing" && { runtime: { socket: PATHS.containerdSocket } }),
    rules: {
      // kubeadm's kube-proxy has no such tables, and would be restarted for that.
      proxyTables:
        kubeProxyReplacement || context.hasKubeadmNodes
          ? []
          : listOf(serviceCIDR).map((range) => `${familyOf(range) === 4 ? "ip" : "ip6"} kube-proxy`),
      portmap: `${context.release.programs.cni.directory}/bin/portmap`,
    },
    ...(provider === "builtin" && {
      network: { podRanges, clusterRanges: listOf(podCIDR), encapsulation, mtu: podMtu(context) },
    }),
    ...(machine.role === "control-plane" && { approver: APPROVER, nodes: NODES }),
    ...(machine.role === "control-plane" && rollsUpdates(context) && { reboots: rebootSettings(context) }),
  };
}
