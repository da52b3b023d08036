import { isDeepStrictEqual } from "node:util";
import { sha256 } from "../base/digest.ts";
import type { Machine } from "../config/machine.ts";
import { credentialsOf, type Trust } from "../pki/trust.ts";
import { addonWarnings } from "../plan/addons/observe.ts";
import type { Desired } from "../plan/desired.ts";
import { observeApi } from "../plan/observe/index.ts";
import { factsOf, type Observed } from "../plan/observed.ts";
import { asStaticPods } from "../plan/planner/hosted-facts.ts";
import { withHosting } from "../plan/planner/hosting.ts";
import { type Planned, planSteps, type Scope } from "../plan/planner/index.ts";
import { preflight } from "../plan/preflight/index.ts";
import type { Plan, Step } from "../plan/step.ts";
import type { Release } from "../release/release.ts";
import { refuseKubeletSkew } from "../release/upgrades.ts";
import { withAddonImages } from "../render/boot/setup.ts";
import { inventoryOf, renderMachines, renderManifests } from "../render/index.ts";
import { type ClusterRecord, storedRecord } from "../state/record.ts";
import { resolveAddons } from "./addons/index.ts";
import { fixedSettings, refuseFixedChanges, throwAll } from "./guards.ts";
import { renderInputFor, trustFor } from "./render-input.ts";
import type { Session } from "./session.ts";
import { type MachineSurvey, type ServerSurvey, surveyMachines, surveyServers } from "./survey.ts";
import { nextRelease, removedApisInUse } from "./upgrade-path.ts";

export interface AssessOptions extends Scope {
  /** Plan as though this machine had left the file. */
  readonly without?: string;
  /** Leave out new machines, and begin no upgrade. `only` does the same, but for its own machine. */
  readonly asInstalled?: boolean;
  /** Neither read nor touch any addon, so that a repair needs no chart, and no addon to be ready. */
  readonly ignoreAddons?: boolean;
  /** Issue nothing, and so need no key. The result cannot be run. */
  readonly preview?: boolean;
  /** Plans in place of the usual planner, without asking etcd or the API, which may be broken. */
  readonly planWith?: (desired: Desired, observed: Observed) => Planned;
}

/** A plan, and all that running it needs. */
export interface Assessment {
  readonly plan: Plan;
  readonly desired: Desired;
  readonly observed: Observed;
  /** To be saved before the first step. */
  readonly trust: Trust;
  readonly record: ClusterRecord;
}

/** Observes, renders and plans. It changes nothing, here or on any machine. */
export async function assess(session: Session, options: AssessOptions): Promise<Assessment> {
  const { loaded, state, access, task } = session;
  const { cluster } = loaded;
  const { only, without, planWith, preview = false } = options;
  const installed = state.record.installed?.kubernetes;
  const narrow = only !== undefined || options.asInstalled === true;
  const recorded = new Set(state.record.machines.map(({ name }) => name));
  const isPending = (name: string): boolean =>
    installed !== undefined && narrow && name !== only && !recorded.has(name);
  const machines = session.machines.filter(({ name }) => name !== without && !isPending(name));
  const names = new Set(machines.map(({ name }) => name));
  const departed = state.record.machines.filter(({ name }) => !names.has(name));
  const leaving = departed.filter(({ name }) => (only ?? name) === name);
  if (installed) refuseFixedChanges(session, machines);

  const [survey, { trust, changes }] = await Promise.all([
    surveyMachines(session, machines, departed),
    trustFor(session, machines, preview),
  ]);
  const all = [...machines, ...departed];
  const unreachable = machines.filter(({ name }) => !factsOf(survey, name) && !survey.stopped.includes(name));
  if (!installed) refuseHalfInstall(session, machines, survey, unreachable);
  if (!preview) {
    access.credentials = credentialsOf(trust);
    if (trust !== state.trust) await access.renewClients();
  }

  const servers: ServerSurvey = planWith ? { serving: new Map() } : await surveyServers(session, all, survey);
  const fresh = machines.filter(({ name }) => factsOf(survey, name) && !factsOf(survey, name)?.record);
  const settled =
    leaving.length === 0 &&
    machines.every(({ name }) => factsOf(survey, name)?.running.kubelet ?? !factsOf(survey, name));
  const hold = narrow || survey.stopped.length > 0;
  const { release, later } = await nextRelease(session, { ...survey, ...servers, all, settled }, hold);
  const checked = fresh.filter(({ name }) => !survey.missing.includes(name) && (only ?? name) === name);
  const sharesKernel =
    session.platform.sharesKernel ||
    machines.every(({ name }) => factsOf(survey, name)?.sharesKernel ?? state.record.sharesKernel);
  const linkMtu = await measuredMtu(session, { machines, survey, fresh: checked, release, sharesKernel });

  const input = await renderInputFor(session, { machines, release, trust, linkMtu, sharesKernel });
  const upgrading = installed !== undefined && installed !== release.kubernetes;
  const record: ClusterRecord = {
    ...state.record,
    machines: [
      ...machines.filter(({ name }) => recorded.has(name) || factsOf(survey, name) || survey.stopped.includes(name)),
      ...departed,
    ],
    podRanges: input.podRanges,
    linkMtu,
    sharesKernel,
    fixed: fixedSettings(cluster, machines),
    upgradingTo: upgrading ? release.kubernetes : state.record.upgradingTo,
  };
  const unchanged = trust === state.trust && sameRecord(record, state.record);
  const objects = renderManifests(input).flatMap((manifest) => manifest.objects);
  const addons =
    planWith || options.ignoreAddons
      ? undefined
      : await resolveAddons(loaded, input, session.releases.addons(release, task), objects);
  const desired: Desired = {
    cluster,
    clusterId: state.clusterId,
    release,
    configs: renderMachines(withAddonImages(input, addons)),
    objects,
    addons,
    inventory: inventoryOf(input),
    leaving,
    stateCopyDigest: unchanged ? sha256(state.exportCopy()) : undefined,
    installed,
    reissued: Object.fromEntries(changes.map(({ id, reason }) => [id, reason])),
  };

  const absent = all.filter(({ name }) => !factsOf(survey, name)).length;
  const api =
    servers.serving.size > 0 ? await observeApi(access, servers.serving, { objects, absent, addons }, task) : undefined;
  const { observed, controllers } = asStaticPods(desired, { machines: survey.machines, members: servers.members, api });
  const warnings = [...warningsOf(survey, unreachable, leaving), ...addonWarnings(api?.addons)];
  if (upgrading || later.length > 0) {
    const silent = api?.nodes.filter(({ metadata }) => !factsOf(survey, metadata.name)) ?? [];
    const kubelets = silent.flatMap(({ metadata, status }) =>
      status?.nodeInfo?.kubeletVersion ? [[metadata.name, status.nodeInfo.kubeletVersion]] : [],
    );
    refuseKubeletSkew(Object.fromEntries(kubelets), cluster.kubernetes.version);
    warnings.push(...(await removedApisInUse(session, servers.serving.keys(), cluster.kubernetes.version)));
  }

  // An addon that is not ready must not keep a machine from being taken out.
  const scope = { ...options, withoutAddons: options.withoutAddons || without !== undefined };
  const planned = withMachinesStarted(survey, only, () =>
    withHosting(desired, observed, controllers, (planWith ?? planSteps)(desired, observed, scope), {
      ...options,
      pivots: !planWith,
    }),
  );
  const plan: Plan = {
    version: 1,
    cluster: cluster.name,
    kubernetes: release.kubernetes,
    steps: planned.steps,
    later: [...planned.later, ...later],
    removes: leaving.map(({ name }) => name),
    unreachable: unreachable.map(({ name }) => name),
    warnings,
    fingerprint: fingerprintOf(session, release, observed, planned.steps),
  };
  return { plan, desired, observed, trust, record };
}

/** Until the first install has finished there is no cluster to keep running, so every machine must answer. */
function refuseHalfInstall(
  session: Session,
  machines: readonly Machine[],
  survey: MachineSurvey,
  unreachable: readonly Machine[],
): void {
  const errors = unreachable.flatMap(({ name }) => {
    const machine = survey.machines[name];
    return machine && !machine.reachable ? [machine.error] : [];
  });
  throwAll("machines.unreachable", "machines do not answer", errors);
  if (machines.some(({ name }) => factsOf(survey, name)?.hasEtcdData)) refuseFixedChanges(session, machines);
}

/** Runs preflight for machines that are new to the cluster, which also measures the network. */
async function measuredMtu(
  { loaded, access, state, task }: Session,
  parts: {
    machines: readonly Machine[];
    survey: MachineSurvey;
    fresh: readonly Machine[];
    release: Release;
    sharesKernel: boolean;
  },
): Promise<number | undefined> {
  const { survey, fresh, release, sharesKernel } = parts;
  if (fresh.length === 0) return state.record.linkMtu;
  const machines = parts.machines.filter(({ name }) => factsOf(survey, name) && !survey.missing.includes(name));
  const hostOf = (machine: Machine) => access.host(machine);
  const { linkMtu } = await preflight({ loaded, machines, fresh, hostOf, release, sharesKernel }, task);
  return Math.min(linkMtu, state.record.linkMtu ?? linkMtu);
}

/** What a stopped machine holds is unknown, so nothing can be planned until it runs. */
function withMachinesStarted(survey: MachineSurvey, only: string | undefined, plan: () => Planned): Planned {
  const missing = survey.missing.filter((name) => (only ?? name) === name);
  const stopped = survey.stopped.filter((name) => (only ?? name) === name);
  const names = [...missing, ...stopped];
  if (names.length === 0) return plan();
  const phrases = [
    missing.length > 0 && `make ${missing.join(", ")}`,
    stopped.length > 0 && `start ${stopped.join(", ")}`,
  ];
  const first: Step = {
    id: "machines",
    summary: phrases.filter(Boolean).join("; "),
    after: [],
    action: { kind: "startMachines", names },
  };
  if (stopped.length > 0) return { steps: [first], later: ["whatever differs, once those machines answer"] };
  const { steps, later } = plan();
  return {
    steps: [first, ...steps.map((step) => (step.after.length > 0 ? step : { ...step, after: [first.id] }))],
    later,
  };
}

function warningsOf(survey: MachineSurvey, unreachable: readonly Machine[], leaving: readonly Machine[]): string[] {
  const reason = (name: string): string | undefined => {
    const machine = survey.machines[name];
    if (!machine || machine.reachable) return undefined;
    const { code, message, evidence } = machine.error;
    return code === "ssh.host-key-changed" ? `${message} (${evidence.join(", ")})` : message;
  };
  return [
    ...unreachable.map(({ name }) => `${name} is left alone: ${reason(name)}.`),
    ...leaving
      .filter(({ name }) => reason(name))
      .map(
        ({ name }) =>
          `${name} cannot be wiped: ${reason(name)}. If its disk survives, erase it: it holds this cluster's credentials.`,
      ),
  ];
}

export function sameRecord(a: ClusterRecord, b: ClusterRecord): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(storedRecord(a))), JSON.parse(JSON.stringify(storedRecord(b))));
}

/** Leaves out what a preview cannot know, such as the content of certificates that are yet to be issued. */
function fingerprintOf(
  { loaded, state }: Session,
  release: Release,
  observed: Observed,
  steps: readonly Step[],
): string {
  const files = Object.keys(observed.machines)
    .sort()
    .map((name) => factsOf(observed, name)?.files);
  const changes = steps.map(({ id, differences }) => [id, differences?.map(({ subject, lines }) => [subject, lines])]);
  return sha256(JSON.stringify([loaded.cluster, state.generation, release, files, changes]));
}
