import { quote } from "../base/shell.ts";
import { listOf } from "../config/cluster.ts";
import type { Machine } from "../config/machine.ts";
import { canonicalAddress, splitHostPort } from "../net/address.ts";
import { file } from "./component.ts";
import { type Context, usesIpv6 } from "./context.ts";
import { HOST_SETTINGS, PREPARE_HOST } from "./host-script.ts";
import { vrrpAddress } from "./keepalived.ts";
import type { Component, MachineFile } from "./machine-config.ts";
import { networkNeeds } from "./networks/needs.ts";
import { PATHS, UNITS } from "./paths.ts";
import { NODE_PORTS, portsOf } from "./ports.ts";
import { commandLine, unitComponent } from "./unit.ts";

/** Prepares the operating system, at install and again at every boot. */
export function host(context: Context, machine: Machine): Component {
  const { sysctls } = machine.settings;
  const assignments = Object.entries(settings(context, machine)).map(([name, value]) => `${name}=${quote(value)}\n`);
  return unitComponent({
    name: "host",
    unit: {
      Description: "Prepare this machine for Kubernetes",
      Wants: "network-online.target",
      After: "network-online.target local-fs.target remote-fs.target swap.target firewalld.service ufw.service",
      Before: `${UNITS.containerd} ${UNITS.kubelet}`,
    },
    service: { Type: "oneshot", RemainAfterExit: "yes", ExecStart: commandLine(["/bin/sh", PATHS.prepareHost]) },
    files: [
      context.shared(["prepare-host"], () => ({ ...file(PATHS.prepareHost, PREPARE_HOST), mode: 0o755 })),
      file(HOST_SETTINGS.variables, assignments.join("")),
      context.shared(["sysctls", sysctls], () => sysctlFile(context, sysctls)),
      ...trustedCaFiles(context, machine),
    ],
  });
}

export function trustedCaFiles({ values }: Context, { settings: { trustedCAs = [] } }: Machine): MachineFile[] {
  const text = trustedCAs.map((ca) => `${values.certificates(ca).trim()}\n`).join("");
  return text === "" ? [] : [file(HOST_SETTINGS.trustedCAs, text)];
}

export function kernelModules({ cluster, sharesKernel }: Pick<Context, "cluster" | "sharesKernel">): string[] {
  if (sharesKernel) return [];
  return ["overlay", "br_netfilter", "nf_conntrack", "nf_tables", "veth", ...networkNeeds(cluster.network).modules];
}

function settings(context: Context, machine: Machine): Record<string, string> {
  const { cluster, release, sharesKernel } = context;
  const { network, controlPlane } = cluster;
  const builtin = network.provider === "builtin";
  const runsEtcd = context.etcdMachines.includes(machine);
  const vip = machine.role === "control-plane" ? controlPlane.vip : undefined;
  const ports = portsOf(cluster, machine.role, runsEtcd).filter(({ from }) => from !== "self");
  const nodePorts = ["tcp", "udp"].map((protocol) => `${NODE_PORTS.first}-${NODE_PORTS.last}/${protocol}`);
  const sharesPlugins = !builtin || machine.settings.containerd?.use === "existing";
  return {
    address: machine.address,
    shares_kernel: sharesKernel ? "yes" : "",
    modules: kernelModules(context).join(" "),
    swap: sharesKernel ? "keep" : (machine.settings.swap ?? "off"),
    has_trusted_cas: machine.settings.trustedCAs?.length ? "yes" : "",
    hosts_entries: machine.settings.hostsEntries ? context.shared(["hosts"], () => hostsEntries(context)) : "",
    ports: [...ports.map(({ port, protocol }) => `${port}/${protocol}`), ...nodePorts].join(" "),
    pod_ranges: listOf(network.podCIDR).join(" "),
    service_ranges: network.provider === "none" ? "" : listOf(network.serviceCIDR).join(" "),
    provider_links: networkNeeds(network).links.join(" "),
    provider_config: builtin ? "" : (networkNeeds(network).cniConfig ?? ""),
    cni_plugins: sharesPlugins ? `${release.programs.cni.directory}/bin` : "",
    etcd_data: runsEtcd ? cluster.etcd.dataDir : "",
    etcd_mount: (runsEtcd && cluster.etcd.mount) || "",
    vip: vip ?? "",
    vrrp_address: vip ? vrrpAddress(machine, vip) : "",
    vip_interface: (vip && controlPlane.vipInterface) || "",
  };
}

function hostsEntries({ cluster, controllers }: Context): string {
  const { endpoint, vip } = cluster.controlPlane;
  const lines = controllers.flatMap(({ name, addresses }) => addresses.map((address) => `${address} ${name}`)).sort();
  const apiName = endpoint && splitHostPort(endpoint).host;
  if (apiName && canonicalAddress(apiName) === undefined) {
    const targets = vip ? [vip] : controllers.map(({ address }) => address).sort();
    lines.push(...targets.map((address) => `${address} ${apiName}`));
  }
  return lines.join("\n");
}

function sysctlFile({ cluster, sharesKernel }: Context, user: Readonly<Record<string, string>> = {}): MachineFile {
  const ipv6 = usesIpv6(cluster);
  const wanted = {
    "net.ipv4.ip_forward": "1",
    "net.bridge.bridge-nf-call-iptables": "1",
    ...(ipv6 && { "net.ipv6.conf.all.forwarding": "1", "net.bridge.bridge-nf-call-ip6tables": "1" }),
    "fs.inotify.max_user_instances": "8192",
    "fs.inotify.max_user_watches": "1048576",
    ...user,
  };
  // Only the network's settings belong to a host that shares its kernel.
  const allowed = Object.entries(wanted).filter(([key]) => !sharesKernel || key.startsWith("net."));
  return file(HOST_SETTINGS.sysctls, allowed.map(([key, value]) => `${key} = ${value}\n`).join(""));
}
