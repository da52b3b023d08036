import { sha256 } from "../../base/digest.ts";
import { BootkeelError } from "../../base/errors.ts";
import type { Component } from "../../render/machine-config.ts";
import { PORTS } from "../../render/ports.ts";
import { explainEtcdFailure } from "../etcd/explain.ts";
import { adviceOn, explainFailure, type Inspection, isHopeless, isUnchanged } from "../health/diagnosis.ts";
import { tellingLines } from "../health/log-lines.ts";
import { diagnoseStaticPod } from "../health/pod-evidence.ts";
import { LISTENS_ON, NO_QUORUM, probe } from "../health/probes.ts";
import { NO_CRI } from "../health/runtime.ts";
import { diagnoseUnit } from "../health/unit-evidence.ts";
import { MARKED_FUNCTION, tagged } from "../machine/scripts.ts";
import { startStamp } from "./components.ts";
import { type MachineContext, runOn } from "./context.ts";
import { MORE_PATIENCE, waitUntil } from "./waiting.ts";

/** How long a process that is up but not yet healthy is probed before the machine is asked whether it still lives. */
const REINSPECT_MS = 3000;
const PROBE_EVERY_MS = 200;
/** How long a look at a process stands in for another. */
const FRESH_MS = 1000;
const NEXT = "next";
/** It passes its health check before it starts its CPU and memory managers, which may end it. This socket follows them. */
const KUBELET_IS_SET_UP = "grep -qs device-plugins/kubelet.sock /proc/net/unix";

export interface Expectation {
  /** Any revision will do: the previous configuration has been put back. */
  readonly otherRevision?: boolean;
  /** The process must also have the rendered arguments, because one with the same revision was edited by hand. */
  readonly exactCommand?: boolean;
  /** The same process must be healthy twice, this long apart. */
  readonly holdMs?: number;
}

/** Waits for the very process that has this configuration to be healthy, and fails as soon as it is clear that it will not be. */
export async function awaitHealthy(
  context: MachineContext,
  component: Component,
  expect: Expectation = {},
  look = (): Promise<Inspection> => inspect(context, component, expect),
): Promise<void> {
  if (component.runtime.kind === "files") return;
  const { name } = component;
  let seen: Inspection | undefined;
  let seenAt = 0;
  let healthy: { pid: string; since: number } | undefined;

  const failure = async (what: string, reason: string, more = ""): Promise<BootkeelError> => {
    const last = await inspect(context, component, expect, true);
    const advice = reason.includes(NO_QUORUM)
      ? `Check that the other members run, and that port ${PORTS.etcdPeer} is open both ways between etcd's machines.`
      : adviceOn(context, name, context.machine.name, isUnchanged(context, component));
    return new BootkeelError("component.unhealthy", `${name} ${what}`, {
      where: context.host.label,
      evidence: [reason, ...last.log, ...last.kubelet.map((line) => `kubelet: ${line}`)],
      fix: `${advice} ${more}`.trim(),
    });
  };
  const lacking = async (): Promise<string | undefined> => {
    if (!seen?.pid || healthy || performance.now() - seenAt > REINSPECT_MS) {
      seen = await look();
      seenAt = performance.now();
    }
    if (isHopeless(seen)) throw explainFailure(context, component, seen);
    const problem = seen.pid ? await probe(context.connections, context.machine, name) : "its process has not started";
    if (problem === NO_CRI) throw await failure("cannot serve the kubelet", `${name}: ${problem}`);
    if (problem || !seen.pid) {
      healthy = undefined;
      return `${name}: ${problem}`;
    }
    if (healthy?.pid !== seen.pid) healthy = { pid: seen.pid, since: performance.now() };
    return performance.now() - healthy.since >= (expect.holdMs ?? 0) ? undefined : `${name}: healthy, watching it`;
  };
  const giveUp = (reason: string, patience: string): Promise<BootkeelError> =>
    failure(`made no progress in ${patience}`, reason, MORE_PATIENCE);
  await waitUntil(context, lacking, giveUp, PROBE_EVERY_MS).catch(async (error: unknown) => {
    throw (name === "etcd" && (await explainEtcdFailure(context).catch(() => undefined))) || error;
  });
}

/** Says whether it has been started: its process runs, or has exited. */
export async function failIfHopeless(context: MachineContext, component: Component): Promise<boolean> {
  const seen = await inspect(context, component, {});
  if (isHopeless(seen)) throw explainFailure(context, component, seen);
  return seen.pid !== undefined || seen.exits > 0;
}

/**
 * For components that are awaited in turn. A script costs more than a look, so the one that finds a component up also
 * looks at those after it.
 */
export function inspectorOf(
  context: MachineContext,
  components: readonly Component[],
): (component: Component) => Promise<Inspection> {
  const found = new Map<Component, { readonly seen: Inspection; readonly at: number }>();
  return async (component) => {
    const known = found.get(component);
    found.delete(component);
    if (known?.seen.pid && performance.now() - known.at < FRESH_MS) return known.seen;
    const rest = components.slice(components.indexOf(component) + 1).filter(({ runtime }) => runtime.kind !== "files");
    const glances = rest.map((each) => `echo ${NEXT}; (${lookScript(context, each, {}, 1)})`);
    const script = [lookScript(context, component, {}), '[ -n "$pid" ] || { diagnose; exit 0; }', ...glances];
    const output = await runOn(context, script.join("\n"), `look at ${component.name}`);
    const [own = "", ...others] = output.split(new RegExp(`^${NEXT}$`, "m"));
    for (const [index, each] of rest.entries()) {
      found.set(each, { seen: inspectionIn(others[index] ?? ""), at: performance.now() });
    }
    return inspectionIn(own);
  };
}

async function inspect(
  context: MachineContext,
  component: Component,
  expect: Expectation,
  withLogs = false,
): Promise<Inspection> {
  const script = `${lookScript(context, component, expect)}
${withLogs ? "diagnose" : `[ -n "$pid" ] || diagnose`}
exit 0`;
  return inspectionIn(await runOn(context, script, `look at ${component.name}`));
}

/** Sets `$pid`, and defines `diagnose`. It waits for up to three seconds, which costs less than asking again and again. */
function lookScript(context: MachineContext, component: Component, expect: Expectation, tries = 10): string {
  const { runtime, name, revision } = component;
  const port = LISTENS_ON[name];
  const onPort = port ? `[ -n "$(ss -Hltn 'sport = :${port}')" ]` : ":";
  const listening = name === "kubelet" ? `${onPort} && ${KUBELET_IS_SET_UP}` : onPort;
  return `${MARKED_FUNCTION}
stamp=${startStamp(component)}; [ -e "$stamp" ] || { mkdir -p "\${stamp%/*}"; : > "$stamp"; }
wanted() { marked '${name}:.*' | grep ${expect.otherRevision ? "-v " : ""}' ${name}:${revision}$'; }
${runtime.kind === "unit" ? unitFunctions(runtime.unit) : podFunctions(context, component, expect)}
tries=0
until ${listening} && pid=$(find_pid) && [ -n "$pid" ]; do
  pid=; tries=$((tries + 1))
  [ $tries -lt ${tries} ] || break
  sleep 0.3
done
[ -z "$pid" ] || echo "pid $pid"`;
}

function inspectionIn(output: string): Inspection {
  return {
    pid: tagged(output, "pid")[0],
    exits: Number(tagged(output, "exits")[0] ?? 0),
    log: tellingLines(tagged(output, "log")),
    kubelet: tagged(output, "kubelet"),
    copy: tagged(output, "copy")[0],
  };
}

function unitFunctions(unit: string): string {
  return `find_pid() { systemctl is-active --quiet ${unit} && systemctl show --value -p MainPID ${unit}; }
${diagnoseUnit(unit)}`;
}

function podFunctions({ machine }: MachineContext, { runtime, name }: Component, expect: Expectation): string {
  const command = runtime.kind === "staticPod" ? runtime.command.map((word) => `${word}\0`).join("") : "";
  const sameCommand = expect.exactCommand ? `[ "$(sha256sum < "/proc/$pid/cmdline")" = '${sha256(command)}  -' ]` : ":";
  return `find_pid() { wanted | sort -n | while read -r pid _; do if ${sameCommand}; then echo "$pid"; break; fi; done; }
${diagnoseStaticPod(name, machine.name)}`;
}
