import { sha256 } from "../../base/digest.ts";
import type { Task } from "../../base/events.ts";
import { findProgram } from "../../base/find-program.ts";
import { quote } from "../../base/shell.ts";
import { familyOf } from "../../net/address.ts";
import { parseCidr } from "../../net/cidr.ts";
import { gatewayOf, subnetOf } from "./addresses.ts";
import { lockScript, stillRuns } from "./containers.ts";
import type { Sandbox, SandboxHost } from "./record.ts";
import { requirePrograms } from "./requirements.ts";
import { asRoot } from "./root.ts";

/** A range that is never routed, so it hides nothing on the internet. slirp4netns and pasta answer DNS at `.3`. */
const UPLINK = { network: "192.0.0.0/24", address: "192.0.0.100", gateway: "192.0.0.2", resolver: "192.0.0.3" };

export interface SandboxNetwork {
  readonly subnets: readonly string[];
  readonly internet: boolean;
  /** The pod and Service ranges, whose strays must not reach this computer's own networks. */
  readonly clusterRanges?: readonly string[];
}

/** The network namespace that holds the bridge and routes between the subnets. */
export function networkFile(sandbox: Sandbox): string {
  return `${sandbox.runtime}/network`;
}

/** The tree's own `ip` and `nft` are used, so that this computer needs neither. */
function feed(namespace: string, tree: string, command: string, lines: readonly string[]): string {
  return `printf '%s\\n' ${lines.map(quote).join(" ")} | nsenter --net=${namespace} chroot ${quote(tree)} ${command}`;
}

/** A setting that this kernel lacks is skipped: it may have no IPv6. */
function setSysctls(namespace: string, settings: Readonly<Record<string, number>>): string {
  const lines = Object.entries(settings).map(
    ([name, value]) => `[ ! -e /proc/sys/net/${name} ] || echo ${value} >/proc/sys/net/${name}`,
  );
  return `nsenter --net=${namespace} sh -ec ${quote(lines.join("\n"))}`;
}

function addAddress(address: string, subnet: string, device: string): string {
  return `address replace ${address}/${parseCidr(subnet).prefix} dev ${device}${familyOf(address) === 6 ? " nodad" : ""}`;
}

/** The same after every start, so that neighbours' caches stay right. */
function macOf(name: string): string {
  return ["02", ...(sha256(name).slice(0, 10).match(/../g) ?? [])].join(":");
}

/**
 * Services need br_netfilter, which no host may load and the kernel never loads unasked. Once loaded it would send what
 * crosses this computer's own bridges through its firewall, so it is turned off for those.
 */
const LOAD_BRIDGE_FILTER = `if [ ! -d /proc/sys/net/bridge ]; then
  modprobe br_netfilter || {
    echo "The sandbox needs the kernel module br_netfilter. Install the kernel's modules; after an update, reboot first." >&2
    exit 1
  }
  for setting in /proc/sys/net/bridge/bridge-nf-call-*; do echo 0 >"$setting"; done
fi`;

/** Makes the sandbox's network, or brings it up to date. Nothing outside its namespace changes. */
export async function ensureNetwork(
  sandbox: Sandbox,
  tree: string,
  network: SandboxNetwork,
  task: Task,
): Promise<void> {
  const namespace = networkFile(sandbox);
  const script = `${lockScript(sandbox, "network")}
    ${LOAD_BRIDGE_FILTER}
    if [ "$(stat -f -c %T ${namespace} 2>/dev/null)" != nsfs ]; then : >${namespace}; unshare --net=${namespace} true; fi
    ${setSysctls(namespace, {
      "ipv4/ip_forward": 1,
      "ipv6/conf/all/forwarding": 1,
      "ipv6/conf/default/accept_dad": 0,
      // The subnets share one bridge, and must still look like separate links.
      "ipv4/conf/all/send_redirects": 0,
      "ipv4/conf/default/send_redirects": 0,
      // With no way out, hosts hear so at once instead of waiting.
      "ipv4/icmp_ratemask": 0,
      "bridge/bridge-nf-call-iptables": 0,
      "bridge/bridge-nf-call-ip6tables": 0,
    })}
    nsenter --net=${namespace} grep -q '^ *hosts:' /proc/net/dev ||
      ${feed(namespace, tree, "ip -batch -", [`link add hosts address ${macOf("")} mtu 1500 type bridge mcast_snooping 0`])}
    ${feed(namespace, tree, "ip -batch -", [
      "link set lo up",
      "link set hosts up",
      ...network.subnets.map((subnet) => addAddress(gatewayOf(subnet), subnet, "hosts")),
      ...(network.clusterRanges ?? []).map((range) => `route replace unreachable ${range} metric 4096`),
    ])}
    ${network.internet ? openUplinkScript(sandbox, tree) : closeUplinkScript(sandbox)}`;
  await asRoot(script, "make the sandbox's network", task.signal);
}

/** Gives the container with process id `$pid` its link, addresses and default routes. */
export function attachScript(sandbox: Sandbox, tree: string, subnets: readonly string[], host: SandboxHost): string {
  const [bridge, inside] = [networkFile(sandbox), "/proc/$pid/ns/net"];
  const link = `v${sha256(host.name).slice(0, 12)}`;
  // ip finds the host's namespace in /proc.
  const ip = `nsenter --net=${bridge} unshare --mount-proc --root=${quote(tree)} ip`;
  const routes = host.addresses.flatMap((address) => {
    const subnet = subnetOf(subnets, address, host.name);
    return [addAddress(address, subnet, "eth0"), `route replace default via ${gatewayOf(subnet)} dev eth0`];
  });
  // The kernel frees a dead host's link in its own time.
  return `${ip} link delete ${link} 2>/dev/null || true
    ${setSysctls(inside, { "ipv6/conf/default/accept_dad": 0, "ipv6/conf/default/accept_redirects": 0 })}
    ${ip} link add ${link} up master hosts type veth peer name eth0 address ${macOf(host.name)} netns "$pid"
    ${feed(inside, tree, "ip -batch -", ["link set lo up", "link set eth0 up", ...routes])}`;
}

export function hasUplink(sandbox: Sandbox): boolean {
  return stillRuns(uplinkStatFile(sandbox));
}

/** A user-mode network stack carries the traffic, so this computer forwards nothing. Its loopback stays closed. */
function openUplinkScript(sandbox: Sandbox, tree: string): string {
  if (hasUplink(sandbox)) return "";
  const namespace = networkFile(sandbox);
  const { runtime } = sandbox;
  const usePasta = !findProgram("slirp4netns") && findProgram("pasta");
  if (!usePasta) requirePrograms(["slirp4netns"]);
  const command = usePasta
    ? `pasta --foreground --quiet --runas 0 --config-net --ipv4-only --ns-ifname uplink --no-map-gw -t none -u none -T none -U none \
        --address ${UPLINK.address} --netmask 24 --gateway ${UPLINK.gateway} --dns-forward ${UPLINK.resolver} --netns ${namespace}`
    : `slirp4netns --configure --disable-host-loopback --cidr ${UPLINK.network} --netns-type=path ${namespace} uplink`;
  const rules = [
    "table ip uplink {}",
    "flush table ip uplink",
    "table ip uplink {",
    "chain names { type nat hook prerouting priority -100;",
    `fib daddr type local meta l4proto { tcp, udp } th dport 53 dnat to ${UPLINK.resolver}; }`,
    'chain out { type nat hook postrouting priority 100; oifname "uplink" masquerade; }',
    "}",
  ];
  return `${feed(namespace, tree, "nft -f -", rules)}
    setsid ${command} >${runtime}/uplink.log 2>&1 9>&- &
    pid=$!; cat /proc/$pid/stat >${uplinkStatFile(sandbox)}
    until nsenter --net=${namespace} grep -q '^uplink.00000000' /proc/net/route; do
      grep -q '^State:.[^Z]' /proc/$pid/status 2>/dev/null || { cat ${runtime}/uplink.log >&2; exit 1; }
      sleep 0.02
    done`;
}

export function uplinkStatFile(sandbox: Sandbox): string {
  return `${sandbox.runtime}/uplink`;
}

function closeUplinkScript(sandbox: Sandbox): string {
  const file = uplinkStatFile(sandbox);
  return hasUplink(sandbox) ? `read -r pid _ <${file}; kill -KILL "$pid"; rm ${file}` : "";
}

export async function removeNetwork(sandbox: Sandbox): Promise<void> {
  const namespace = networkFile(sandbox);
  const script = `${lockScript(sandbox, "network")}
    ${closeUplinkScript(sandbox)}
    if [ "$(stat -f -c %T ${namespace} 2>/dev/null)" = nsfs ]; then umount --lazy ${namespace}; fi`;
  await asRoot(script, "remove the sandbox's network");
}
