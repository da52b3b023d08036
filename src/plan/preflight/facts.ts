import type { Task } from "../../base/events.ts";
import { quote, quoteAll } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import { runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import { canonicalAddress } from "../../net/address.ts";
import { hostRequirements } from "../../release/requirements.ts";
import { kernelModules } from "../../render/host.ts";
import { PATHS } from "../../render/paths.ts";
import { USABLE_RESOLVER } from "../../render/resolver.ts";
import { LEDGER_PATH } from "../ledger.ts";
import type { Expectations } from "./finding.ts";

/** What a machine said of itself: the lines under each `@name` heading. */
export interface Facts {
  readonly machine: Machine;
  readonly sections: ReadonlyMap<string, readonly string[]>;
  /** When the question left and the answer came, by the operator's clock, in milliseconds. */
  readonly asked: number;
  readonly answered: number;
}

export interface LinkAddress {
  readonly link: string;
  readonly address: string;
  readonly prefix: number;
}

export function linesOf(facts: Facts, section: string): readonly string[] {
  return facts.sections.get(section) ?? [];
}

export function firstOf(facts: Facts, section: string): string {
  return linesOf(facts, section)[0] ?? "";
}

export function addressesOf(facts: Facts): LinkAddress[] {
  return linesOf(facts, "addresses").flatMap((line) => {
    const [, link = "", text = "", prefix = "32"] = /^\d+:\s+(\S+)\s+inet6?\s+([^\s/]+)(?:\/(\d+))?/.exec(line) ?? [];
    const address = canonicalAddress(text);
    return address ? [{ link, address, prefix: Number(prefix) }] : [];
  });
}

/** By the link's name. */
export function mtusOf(facts: Facts): Map<string, number> {
  const links = linesOf(facts, "links").map((line) => /^\d+:\s+([^\s:@]+)\S*\s.* mtu (\d+)/.exec(line));
  return new Map(links.flatMap((match) => (match ? [[String(match[1]), Number(match[2])]] : [])));
}

function parseSections(output: string): Map<string, string[]> {
  const sections = new Map<string, string[]>();
  let current: string[] = [];
  for (const line of output.split("\n").map((text) => text.trim())) {
    if (/^@[a-z-]+$/.test(line)) {
      current = [];
      sections.set(line.slice(1), current);
    } else if (line !== "") current.push(line);
  }
  return sections;
}

export async function askFacts(host: Host, machine: Machine, script: string, task: Task): Promise<Facts> {
  const asked = Date.now();
  const output = await runChecked(host, script, "gather facts for preflight", { signal: task.signal });
  return { machine, sections: parseSections(output), asked, answered: Date.now() };
}

/** All that is asked of a machine that is already in the cluster. */
export const IDENTITY_SCRIPT = `exec 2>/dev/null
export LC_ALL=C
say() { printf '\\n@%s\\n' "$1"; }
say machine-id; cat /etc/machine-id
say hostname; uname -n
say addresses; ip -o addr show up
say links; ip -o link show
true`;

/** Reads, and changes nothing. */
export function factsScript(expected: Expectations, machine: Machine): string {
  const { cluster, sharesKernel } = expected;
  const { dataDir, mount } = cluster.etcd;
  const runsEtcd = expected.etcdMembers.has(machine.name);
  const etcdData = runsEtcd ? [dataDir] : [];
  const tools = [
    "tar",
    "sha256sum",
    "ip",
    "bridge",
    "nft",
    "mount",
    "bash",
    "timeout",
    ...(sharesKernel ? [] : ["swapoff"]),
  ];
  return `${IDENTITY_SCRIPT}
say clock; date +%s
say system; uname -srm
say os; (. /etc/os-release; echo "$ID $ID_LIKE"; echo "$PRETTY_NAME")
say systemd; [ -d /run/systemd/system ] && echo yes
say missing-tools; for tool in ${tools.join(" ")}; do command -v $tool >/dev/null || echo $tool; done
say glibc; getconf GNU_LIBC_VERSION
say missing-libraries
known=$(ldconfig -p) && for library in ${quoteAll(hostRequirements(expected.release).libraries)}; do
  case $known in *"$library "*) ;; *) echo $library ;; esac
done
say missing-modules
[ -e /proc/modules ] && for module in ${kernelModules(expected).join(" ")}; do
  [ -d /sys/module/$module ] || modprobe -qn $module || echo $module
done
say memory; grep MemTotal /proc/meminfo
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then say cgroup-two; cat /sys/fs/cgroup/cgroup.controllers
else say cgroup-one; echo /sys/fs/cgroup/*; fi
say disks
for wanted in ${quoteAll(["/opt/bootkeel", "/var/lib/containerd", ...etcdData])}; do
  path=$wanted
  until [ -e "$path/" ]; do path=\${path%/*}; done
  echo "$(stat -f -c '%a %S' "$path/") $(findmnt -no OPTIONS -T "$path/" | tail -n 1) $wanted"
done
${runsEtcd && mount ? `say etcd-unmounted; mountpoint -q ${quote(mount)} || echo yes` : ""}
say listeners; ss -Hlntup
say remains
# The ledger lists what Bootkeel's own Ignition config wrote. Only credentials among that are a cluster's.
harmless() { grep -qxF "file $1" ${LEDGER_PATH} && ! grep -qxF "secret $1" ${LEDGER_PATH}; }
for folder in ${quoteAll([PATHS.kubernetes, PATHS.kubelet, ...etcdData])}; do
  [ -d "$folder" ] && find "$folder/" -name lost+found -prune -o -type f ! -name '.kubelet-keep' -print |
    while IFS= read -r file; do harmless "$file" || { echo "$file"; break; }; done
done
say cni; ls /etc/cni/net.d
say active
for unit in containerd kubelet k3s k3s-agent rke2-server rke2-agent k0scontroller k0sworker firewalld; do
  [ -L /run/systemd/units/invocation:$unit.service ] && echo $unit
done
command -v ufw >/dev/null && ufw status | grep -q '^Status: active' && echo ufw
say containerd
harmless ${PATHS.units}/containerd.service || [ "$(readlink ${PATHS.units}/containerd.service)" = /dev/null ] || { command -v containerd && containerd --version; }
${machine.settings.containerd?.use === "existing" ? EXISTING_CONTAINERD : ""}
${USABLE_RESOLVER}
say loopback-resolvers; usable_resolver >/dev/null || grep -E "$loopback" /etc/resolv.conf
say resolvers; grep '^[[:space:]]*nameserver' /etc/resolv.conf
true`;
}

const EXISTING_CONTAINERD = `say containerd-config
containerd config dump | grep -E '^ *(disabled_plugins|SystemdCgroup|bin_dirs?|conf_dir|sandbox(_image)?) ='
say cni-plugins; ls -d /usr/lib/cni/bridge /usr/libexec/cni/bridge`;
