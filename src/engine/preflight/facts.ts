import type { Task } from "../../base/events.ts";
import { assignments } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import { runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import { canonicalAddress } from "../../net/address.ts";
import { HOST_REQUIREMENTS } from "../../release/requirements.ts";
import { USABLE_RESOLVER } from "../../render/components/resolver.ts";
import { kernelModules } from "../../render/host/index.ts";
import { PATHS } from "../../render/paths.ts";
import selinuxPolicy from "../../render/selinux/policy.sh?raw";
import { INSTALL_MANIFEST_PATH } from "../machine/install-manifest.ts";
import type { Expectations } from "./finding.ts";
import identity from "./identity.sh?raw";
import nftables from "./nftables.sh?raw";
import system from "./system.sh?raw";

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

const TOOLS = ["tar", "gzip", "sha256sum", "ip", "bridge", "nft", "mount", "bash", "timeout", "flock"];

/** Reads, and changes nothing. */
export function factsScript(expected: Expectations, machine: Machine): string {
  const { cluster, sharesKernel } = expected;
  const runsEtcd = expected.etcdMembers.has(machine.name);
  const peer = expected.machines.find((other) => other.name !== machine.name);
  const parameters = assignments({
    tools: [...TOOLS, ...(sharesKernel ? [] : ["swapoff"])].join(" "),
    libraries: HOST_REQUIREMENTS[expected.release.origin].libraries.join(" "),
    modules: kernelModules(expected).join(" "),
    etcd_data: runsEtcd ? cluster.etcd.dataDir : "",
    etcd_mount: (runsEtcd && cluster.etcd.mount) || "",
    existing_containerd: machine.settings.containerd?.use === "existing" ? "yes" : "",
    peer: peer?.address ?? "",
    ledger: INSTALL_MANIFEST_PATH,
    kubernetes: PATHS.kubernetes,
    kubelet: PATHS.kubelet,
    units: PATHS.units,
  });
  return [parameters, identity, USABLE_RESOLVER, selinuxPolicy, nftables, system].join("\n");
}
