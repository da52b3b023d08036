import { BadInput } from "../base/errors.ts";
import { isExternal } from "../config/external-provider.ts";
import { type Machine, machineLabel } from "../config/machine.ts";
import { agent } from "./components/agent.ts";
import { scheduler } from "./components/api-client.ts";
import { apiServer } from "./components/apiserver.ts";
import { balancer } from "./components/balancer.ts";
import { containerd } from "./components/containerd.ts";
import { controllerManager } from "./components/controller-manager.ts";
import { etcd } from "./components/etcd.ts";
import { userFiles } from "./components/files.ts";
import { keepalived } from "./components/keepalived.ts";
import { kubelet } from "./components/kubelet.ts";
import { type Context, contextOf } from "./context.ts";
import { host } from "./host/index.ts";
import type { RenderInput } from "./input.ts";
import { INVENTORY, type Inventory } from "./inventory.ts";
import { withCatalog } from "./join/catalog.ts";
import { joinInventory, joinRbac, sharedWithNodes } from "./join/role.ts";
import { SUBJECTS } from "./leaves.ts";
import type { Component, MachineConfig, Manifest } from "./machine-config.ts";
import { coreDns } from "./manifests/coredns.ts";
import { kubeProxy } from "./manifests/kube-proxy.ts";
import { policyGrant } from "./manifests/network-policy.ts";
import { systemObject } from "./manifests/objects.ts";
import { rbac } from "./manifests/rbac.ts";
import { labelsOf, taintsOf } from "./node.ts";
import { withOperator } from "./operator/manifest.ts";
import { operatorComponent } from "./operator/units.ts";
import { osUpdateObjects } from "./os-updates.ts";
import { selfHostedManifests } from "./self-hosting/manifests.ts";

export { withEtcdBootstrap } from "./components/etcd.ts";
export { leafRequests } from "./leaves.ts";

export function renderMachines(input: RenderInput): MachineConfig[] {
  const context = contextOf(input);
  const configs = input.machines.map((machine) => {
    const components = componentsOf(context, machine);
    refuseClashes(machine, components);
    return { machine, components };
  });
  return withCatalog(context, configs, componentsOf);
}

function componentsOf(context: Context, machine: Machine): Component[] {
  const controls = machine.role === "control-plane";
  const { vip } = context.cluster.controlPlane;
  return [
    host(context, machine),
    ...(machine.settings.files?.length ? [userFiles(context, machine)] : []),
    containerd(context, machine),
    kubelet(context, machine),
    balancer(context, machine),
    ...(context.etcdMachines.includes(machine) ? [etcd(context, machine)] : []),
    ...(controls ? [apiServer, controllerManager, scheduler].map((render) => render(context, machine)) : []),
    ...(controls && vip ? [keepalived(context, machine, vip)] : []),
    agent(context, machine),
    ...(controls && context.operator ? [operatorComponent(context, machine)] : []),
  ];
}

/** Two owners of one file would undo each other at every apply. */
function refuseClashes(machine: Machine, components: readonly Component[]): void {
  const users = new Set(machine.settings.files?.map(({ path }) => path));
  for (const { name, files } of components) {
    const clash = name !== "files" && files.find(({ path }) => users.has(path));
    if (!clash) continue;
    throw new BadInput("render.file-clash", `files lists ${clash.path}, which Bootkeel writes for ${name}`, {
      where: machineLabel(machine),
      fix: `Take it out of files, and change ${name} through its settings in the cluster file.`,
    });
  }
}

/** In the order of applying. */
export function renderManifests(input: RenderInput): Manifest[] {
  const context = contextOf(input);
  const data = { [INVENTORY.key]: JSON.stringify(inventoryOf(input)) };
  const manifests = sharedWithNodes(input.cluster, SUBJECTS.agents, [
    {
      name: "rbac",
      objects: [...rbac(context), ...osUpdateObjects(context), ...policyGrant(input.cluster), ...joinRbac(context)],
    },
    { name: "inventory", objects: [systemObject("v1", "ConfigMap", INVENTORY.name, { data })] },
    ...selfHostedManifests(context),
    ...(input.cluster.network.kubeProxyReplacement ? [] : [{ name: "kube-proxy", objects: kubeProxy(context) }]),
    { name: "coredns", objects: coreDns(context) },
  ]);
  return withOperator(context, manifests);
}

export function inventoryOf(input: RenderInput): Inventory {
  const context = contextOf(input);
  const machines = input.machines.map((machine) => ({
    name: machine.name,
    role: machine.role,
    addresses: machine.addresses,
    podRanges: input.podRanges[machine.name] ?? [],
    labels: labelsOf(machine),
    taints: taintsOf(context, machine),
    ...(isExternal(machine.settings) && { external: true }),
  }));
  return { version: 1, machines: machines.sort((a, b) => (a.name < b.name ? -1 : 1)), ...joinInventory(context) };
}
