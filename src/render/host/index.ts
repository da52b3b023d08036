import { assignments } from "../../base/shell.ts";
import { listOf, type Network } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import { nodePortsOf } from "../../config/settings/node-ports.ts";
import { canonicalAddress, splitHostPort } from "../../net/address.ts";
import { file, passive } from "../components/component.ts";
import { vrrpAddress } from "../components/keepalived.ts";
import { commandLine, section, unitComponent } from "../components/unit.ts";
import { type Context, usesIpv6 } from "../context.ts";
import type { Component, MachineFile } from "../machine-config.ts";
import { networkNeeds } from "../networks/needs.ts";
import { PATHS, UNITS } from "../paths.ts";
import { PORTS, portsOf, TUNNEL_IDS } from "../ports.ts";
import { FIREWALL_UNIT, peersText, SERVER_PEERS_PATH } from "./peers.ts";
import { HOST_SETTINGS, PREPARE_HOST } from "./script.ts";

/** Prepares the operating system, at install and again at every boot. */
export function host(context: Context, machine: Machine): Component {
  const { sysctls } = machine.settings;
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
      file(HOST_SETTINGS.variables, assignments(settings(context, machine))),
      context.shared(["firewall-unit"], firewallUnit),
      ...(machine.role === "worker" ? [] : [serverPeers(context, machine)]),
      context.shared(["sysctls", sysctls], () => sysctlFile(context, sysctls)),
      ...trustedCaFiles(context, machine),
    ],
  });
}

function firewallUnit(): MachineFile {
  const unit = {
    Description: "Set this machine's firewall for Kubernetes",
    After: UNITS.host,
    StartLimitIntervalSec: 0,
  };
  const service = { Type: "oneshot", ExecStart: commandLine(["/bin/sh", PATHS.prepareHost, "firewall"]) };
  return file(`${PATHS.units}/${FIREWALL_UNIT}`, [section("Unit", unit), section("Service", service)].join("\n"));
}

/** The agent notices a change to it. */
function serverPeers({ controllers, etcdMachines }: Context, { name }: Machine): MachineFile {
  return passive(file(SERVER_PEERS_PATH, peersText([...controllers, ...etcdMachines], name)));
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
  const publicPorts = ports.filter((use) => use.outsiders).map(({ port, protocol }) => `${port}/${protocol}`);
  const peerPorts = ports
    .filter((use) => !use.outsiders)
    .map(({ port, protocol, from }) => `${port}/${protocol}:${from}`);
  const vrrp = cluster.addons.loadBalancer ? ["vrrp:all"] : vip ? ["vrrp:controllers"] : [];
  const { first, last } = nodePortsOf(cluster);
  const nodePorts = ["tcp", "udp"].map((protocol) => `${first}-${last}/${protocol}`);
  const sharesPlugins = !builtin || machine.settings.containerd?.use === "existing";
  return {
    address: machine.address,
    shares_kernel: sharesKernel ? "yes" : "",
    modules: kernelModules(context).join(" "),
    swap: sharesKernel ? "keep" : (machine.settings.swap ?? "off"),
    has_trusted_cas: machine.settings.trustedCAs?.length ? "yes" : "",
    hosts_entries: machine.settings.hostsEntries ? context.shared(["hosts"], () => hostsEntries(context)) : "",
    public_ports: [...publicPorts, ...nodePorts].join(" "),
    peer_ports: [...peerPorts, ...vrrp].join(" "),
    tunnel_packets: tunnelPackets(network),
    encapsulation: network.provider === "none" ? "none" : network.encapsulation,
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

/** An nftables match for the pod network's VXLAN. The builtin network's ids are known, so others' tunnels are spared. */
function tunnelPackets({ provider, encapsulation }: Network): string {
  const port = `udp dport ${PORTS.vxlan}`;
  if (provider === "builtin") return `${port} @th,96,24 { ${Object.values(TUNNEL_IDS).join(", ")} }`;
  return provider === "none" || encapsulation === "none" ? "" : port;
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
