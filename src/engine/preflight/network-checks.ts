import { machineLabel } from "../../config/machine.ts";
import { portsOf } from "../../render/ports.ts";
import { addressesOf, type Facts, firstOf, linesOf, mtusOf } from "./facts.ts";
import type { Finding } from "./finding.ts";
import { nameServersOf, ranges } from "./range-checks.ts";
import type { Check } from "./system-checks.ts";

const addresses: Check = function* (facts, { cluster }) {
  const { machine } = facts;
  if (linesOf(facts, "missing-tools").includes("ip")) return;
  const held = addressesOf(facts).filter(({ link, address }) => link !== "lo" && !address.startsWith("fe80:"));
  const evidence = held.map(({ link, address, prefix }) => `${link} has ${address}/${prefix}`);
  for (const desired of machine.addresses) {
    if (addressesOf(facts).some(({ address }) => address === desired)) continue;
    yield {
      check: "address",
      problem: `no interface that is up has its address ${desired}`,
      evidence,
      fix: "Set address to the one that other machines reach it by. An address that is only for logging in goes in ssh.host.",
    };
  }
  const { vip, vipInterface } = cluster.controlPlane;
  if (machine.role === "control-plane" && vip && vipInterface && !mtusOf(facts).has(vipInterface)) {
    const fix =
      "Correct controlPlane.vipInterface, or leave it out to use the interface that has the machine's address.";
    yield { check: "address", problem: `it has no interface ${vipInterface} for the VIP`, evidence, fix };
  }
  const [, peer, source] = /^(\S+) .*\bsrc (\S+)/.exec(firstOf(facts, "way-to-peer")) ?? [];
  const holds = machine.addresses.every((desired) => held.some(({ address }) => address === desired));
  if (holds && source && !machine.addresses.includes(source)) {
    const problem = `it reaches ${peer} from ${source}, but etcd and the other machines' firewalls expect ${machine.address}`;
    yield { check: "address", warning: true, problem, fix: `Give that route \`src ${machine.address}\`.` };
  }
};

const ports: Check = function* (facts, { cluster, etcdMembers, adopts }) {
  const { role, name } = facts.machine;
  const sockets = linesOf(facts, "listeners").map((line) => line.split(/\s+/));
  for (const { port, protocol, listener } of portsOf(cluster, role, etcdMembers.has(name))) {
    const taken = sockets.find(([kind, , , , local]) => kind === protocol && local?.endsWith(`:${port}`));
    if (!taken) continue;
    const [, program, pid] = /\("([^"]+)",pid=(\d+)/.exec(taken.slice(6).join(" ")) ?? [];
    if (adopts && /^(etcd|kubelet|kube-)/.test(program ?? "")) continue;
    yield {
      check: "ports",
      problem: `port ${port}/${protocol}, which ${listener} needs, is taken by ${program ? `${program} (pid ${pid})` : "the kernel"}`,
      fix: "Stop and disable what listens there, or move it to another port.",
    };
  }
};

const resolver: Check = function* (facts) {
  const loopback = linesOf(facts, "loopback-resolvers");
  if (loopback.length === 0 || loopback.length < linesOf(facts, "resolvers").length) return;
  if (facts.machine.settings.kubelet?.config?.resolvConf !== undefined) return;
  yield {
    check: "resolver",
    problem: "its only name servers are on loopback, where pods cannot reach them",
    evidence: loopback,
    fix: "Give it a name server with a real address, or name a file for pods in kubelet.config.resolvConf. With this check waived, pods ask the machine's own address.",
  };
};

const MAX_NAME_SERVERS = 3;

const nameServers: Check = function* (facts) {
  const surplus = nameServersOf(facts).slice(MAX_NAME_SERVERS);
  if (surplus.length === 0 || facts.machine.settings.kubelet?.config?.resolvConf !== undefined) return;
  yield {
    check: "resolver",
    warning: true,
    problem: `the kubelet passes on only ${MAX_NAME_SERVERS} name servers, so cluster DNS will never ask ${surplus.join(", ")}`,
    fix: `List the ${MAX_NAME_SERVERS} that matter first, or name a file for pods in kubelet.config.resolvConf.`,
  };
};

export const NETWORK_CHECKS: readonly Check[] = [addresses, ranges, ports, resolver, nameServers];

/** What two machines must not share. `known` has the machines that are in the cluster already. */
export function* duplicates(fresh: readonly Facts[], known: readonly Facts[]): Iterable<Finding> {
  const first = new Map<string, Facts>();
  const twinOf = (facts: Facts, section: string): string | undefined => {
    const value = firstOf(facts, section).toLowerCase();
    const twin = value === "" ? undefined : first.get(`${section} ${value}`);
    if (!twin) first.set(`${section} ${value}`, facts);
    return twin && machineLabel(twin.machine);
  };
  for (const facts of known) for (const section of ["machine-id", "hostname"]) twinOf(facts, section);
  for (const facts of fresh) {
    const { machine } = facts;
    const [sameId, sameName] = [twinOf(facts, "machine-id"), twinOf(facts, "hostname")];
    if (sameId) {
      const fix =
        "If it is a clone: `rm /etc/machine-id && systemd-machine-id-setup`, and reboot. If it is the same machine, list it once.";
      yield { check: "machine-id", machine, problem: `it has the same machine id as ${sameId}`, fix };
    }
    if (sameName) {
      const problem = `its host name ${firstOf(facts, "hostname")} is also that of ${sameName}`;
      const fix = `Its Node is named ${machine.name} regardless, but logs are clearer after \`hostnamectl hostname ${machine.name}\`.`;
      yield { check: "hostname", machine, problem, fix, warning: true };
    }
  }
  yield* sharedAddresses([...known, ...fresh]);
}

/** A NAT interface has the same address on every machine, so none can be reached by it. */
function* sharedAddresses(all: readonly Facts[]): Iterable<Finding> {
  const owners = new Map(all.flatMap(({ machine }) => machine.addresses.map((address) => [address, machine])));
  for (const facts of all) {
    for (const { link, address } of addressesOf(facts)) {
      const machine = owners.get(address);
      if (!machine || machine === facts.machine) continue;
      yield {
        check: "address",
        machine,
        problem: `its address ${address} is also on ${link} of ${machineLabel(facts.machine)}`,
        fix: "Set address to one on the network that the machines share, which only this machine has.",
      };
    }
  }
}
