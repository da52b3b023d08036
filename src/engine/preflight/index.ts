import pLimit from "p-limit";
import { BootkeelError, ErrorList } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { etcdMachinesOf, type Machine, machineLabel } from "../../config/machine.ts";
import type { Host } from "../../host/host.ts";
import type { Release } from "../../release/release.ts";
import { ETHERNET_MTU } from "../../render/context.ts";
import { CONFLICT_CHECKS } from "./conflict-checks.ts";
import { addressesOf, askFacts, type Facts, factsScript, linesOf, mtusOf } from "./facts.ts";
import { CHECK_NAMES, type Expectations, type Finding } from "./finding.ts";
import identity from "./identity.sh?raw";
import { duplicates, NETWORK_CHECKS } from "./network-checks.ts";
import { NFTABLES_CHECKS } from "./nftables-checks.ts";
import { type Probe, probeScript, probesFor } from "./probes.ts";
import { blockedPorts, narrowPaths, type Outcome, parseOutcomes, pathMtu, unfitPodMtu } from "./reach.ts";
import { inotifyShortage } from "./shared-kernel.ts";
import { SYSTEM_CHECKS } from "./system-checks.ts";

export interface PreflightInput {
  readonly loaded: LoadedCluster;
  readonly machines: readonly Machine[];
  /** Those that are not yet in this cluster. */
  readonly fresh: readonly Machine[];
  hostOf(machine: Machine): Host;
  readonly release: Release;
  readonly sharesKernel: boolean;
  /** The fresh machines that kubeadm runs are this cluster's own. */
  readonly adopts?: boolean;
}

const AT_ONCE = 32;
/** Machines already in the cluster only lend a hand, so one that is down holds nothing up for long. */
const MEMBER_PATIENCE_MS = 5000;

/** Checks fresh machines in two round trips, changing nothing. Throws one ErrorList of all that is wrong. */
export async function preflight(input: PreflightInput, task: Task): Promise<{ linkMtu: number }> {
  const { loaded, machines, release, sharesKernel, adopts } = input;
  const { cluster } = loaded;
  const etcdMembers = new Set(etcdMachinesOf(cluster, machines).map(({ name }) => name));
  const expected: Expectations = { cluster, release, sharesKernel, machines, etcdMembers, adopts };
  const { fresh, known, failures } = await askAll(input, expected, task);

  const mtus = [...fresh, ...known].flatMap(linkMtuOf);
  const interfaceMtu = mtus.length > 0 ? Math.min(...mtus) : ETHERNET_MTU;
  const outcomes = await probeAll(input, usefulProbes(expected, fresh, known), interfaceMtu, task);
  const linkMtu = pathMtu(outcomes, interfaceMtu);

  const findings = [
    ...fresh.flatMap((facts) => judge(facts, expected)),
    ...duplicates(fresh, known),
    ...inotifyShortage(fresh, expected),
    ...blockedPorts(outcomes),
    ...narrowPaths(outcomes, interfaceMtu),
    ...unfitPodMtu(expected, linkMtu),
  ];
  const errors = [...failures, ...errorsOf(findings, loaded, task)];
  if (errors.length === 0) return { linkMtu };
  const count = `${errors.length} ${errors.length === 1 ? "problem" : "problems"}`;
  throw new ErrorList("preflight.failed", `preflight found ${count}, and no machine was changed`, errors);
}

function judge(facts: Facts, expected: Expectations): Finding[] {
  return [...SYSTEM_CHECKS, ...CONFLICT_CHECKS, ...NETWORK_CHECKS, ...NFTABLES_CHECKS]
    .flatMap((check) => [...check(facts, expected)])
    .map((finding) => ({ ...finding, machine: facts.machine }));
}

async function askAll(
  input: PreflightInput,
  expected: Expectations,
  task: Task,
): Promise<{ fresh: Facts[]; known: Facts[]; failures: BootkeelError[] }> {
  const freshNames = new Set(input.fresh.map(({ name }) => name));
  const failures: BootkeelError[] = [];
  const answers = await pLimit(AT_ONCE).map(input.machines, (machine): Promise<Facts | []> => {
    const host = input.hostOf(machine);
    if (!freshNames.has(machine.name)) {
      const signal = AbortSignal.any([task.signal, AbortSignal.timeout(MEMBER_PATIENCE_MS)]);
      return askFacts(host, machine, identity, { ...task, signal }).catch(() => []);
    }
    return askFacts(host, machine, factsScript(expected, machine), task).catch((error: unknown) => {
      if (!(error instanceof BootkeelError)) throw error;
      failures.push(error);
      return [];
    });
  });
  task.signal.throwIfAborted();
  const isFresh = ({ machine }: Facts): boolean => freshNames.has(machine.name);
  return { fresh: answers.flat().filter(isFresh), known: answers.flat().filter((one) => !isFresh(one)), failures };
}

function linkMtuOf(facts: Facts): number[] {
  const link = addressesOf(facts).find(({ address }) => address === facts.machine.address)?.link;
  const mtu = link === undefined || link === "lo" ? undefined : mtusOf(facts).get(link);
  return mtu === undefined ? [] : [mtu];
}

/** Leaves out what another finding already explains, and ports that Bootkeel will open in firewalld or ufw. */
function usefulProbes(expected: Expectations, fresh: readonly Facts[], known: readonly Facts[]): Probe[] {
  const namesOf = (some: readonly Facts[]): Set<string> => new Set(some.map(({ machine }) => machine.name));
  const sound = namesOf(
    [...fresh, ...known].filter((facts) => linkMtuOf(facts).length > 0 && linesOf(facts, "missing-tools").length === 0),
  );
  const opened = namesOf([...fresh, ...known].filter((facts) => linesOf(facts, "firewalls").length > 0));
  return probesFor(expected, namesOf(fresh)).filter(
    ({ from, to, port }) => sound.has(from.name) && sound.has(to.name) && !(port && opened.has(to.name)),
  );
}

async function probeAll(input: PreflightInput, probes: readonly Probe[], mtu: number, task: Task): Promise<Outcome[]> {
  const outcomes = await pLimit(AT_ONCE).map(new Set(probes.map(({ from }) => from)), async (machine) => {
    const own = probes.filter(({ from }) => from === machine);
    const { stdout } = await input.hostOf(machine).run(probeScript(own, mtu), { signal: task.signal });
    return parseOutcomes(own, stdout);
  });
  return outcomes.flat();
}

/** A check is waived by its name, or for one machine by `name:machine`. */
function errorsOf(findings: readonly Finding[], loaded: LoadedCluster, task: Task): BootkeelError[] {
  const { waive } = loaded.cluster.preflight;
  for (const [index, entry] of waive.entries()) {
    if (CHECK_NAMES.some((name) => name === entry.split(":")[0])) continue;
    const message = `${loaded.locate(["preflight", "waive", index])}  no check is named ${entry}. The checks are ${CHECK_NAMES.join(", ")}.`;
    task.emit({ type: "warning", message });
  }
  return findings.flatMap(({ check, machine, problem, fix, evidence, warning }) => {
    const where = machineLabel(machine);
    const waived = waive.includes(check) || waive.includes(`${check}:${machine.name}`);
    if (!waived && !warning) {
      const way = `${fix} To go on regardless, add ${check} to preflight.waive.`;
      return [new BootkeelError(`preflight.${check}`, problem, { where, evidence, fix: way })];
    }
    if (!waived) task.emit({ type: "warning", message: `${where}: ${problem}. ${fix}` });
    else if (!warning) task.emit({ type: "warning", message: `${where}: ${problem} (${check} is waived)` });
    return [];
  });
}
