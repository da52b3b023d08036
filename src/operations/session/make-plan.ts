import { sha256 } from "../../base/digest.ts";
import { notAmong } from "../../base/named.ts";
import type { Machine } from "../../config/machine.ts";
import type { WorkstationRun } from "../../engine/actions/context.ts";
import { addonWarnings } from "../../engine/addons/observe.ts";
import { planStage, STAGES, withoutKubeadmCopies } from "../../engine/adopt/stages.ts";
import type { Desired } from "../../engine/desired.ts";
import { observeApi } from "../../engine/observe/index.ts";
import { factsOf, type Observed } from "../../engine/observed.ts";
import { withUpdates } from "../../engine/operator/updates.ts";
import { planSteps, type Planned as Steps } from "../../engine/planner/index.ts";
import { withInterruptions } from "../../engine/planner/interruptions.ts";
import { pendingOsReboots } from "../../engine/planner/reboot.ts";
import { forecastTrouble } from "../../engine/preflight/forecast.ts";
import { withPivot } from "../../engine/self-hosting/planner.ts";
import type { Plan, Step } from "../../engine/step.ts";
import { withoutFormerProviders } from "../../pki/encryption.ts";
import { credentialsOf, type Pki } from "../../pki/pki.ts";
import type { Release } from "../../release/release.ts";
import { inventoryOf, renderMachines, renderManifests } from "../../render/index.ts";
import { withAddonImages } from "../../render/join/setup.ts";
import { type AdoptionStage, type ClusterRecord, sameRecord } from "../../state/record.ts";
import { resolveAddons } from "../addons/index.ts";
import { adoptionUnderWay, endsWayBack, pkiAtStage, refuseChangedCluster, refuseMisfits } from "../adopt/progress.ts";
import { poolWarnings } from "../join/pools.ts";
import { nextRelease } from "../upgrade/path.ts";
import { withVolumes } from "../volumes/plan.ts";
import { controllersSchedulable } from "../volumes/schedulable.ts";
import { checkEtcdClients, etcdKnownToApi } from "./etcd-clients.ts";
import { fixedSettings, refuseFixedChanges } from "./guards.ts";
import { type Intent, reachOf } from "./intent.ts";
import { checkNewcomers, refuseHalfInstall, withMachinesStarted } from "./newcomers.ts";
import { type ObservedServers, observeOwnMachines, observeServers, startedWithoutData } from "./observe.ts";
import { pkiFor, renderInputFor } from "./render-input.ts";
import type { Session } from "./types.ts";
import { absenceWarnings, upgradeWarnings } from "./warnings.ts";

/** A plan, and all that running it needs. */
export interface Planned extends Pick<WorkstationRun, "cloud"> {
  readonly plan: Plan;
  readonly desired: Desired;
  readonly observed: Observed;
  /** To be saved before the first step. */
  readonly pki: Pki;
  readonly record: ClusterRecord;
  /** In a takeover from kubeadm: the stage that follows these steps. */
  readonly reaches?: AdoptionStage;
}

/** One turn of `converge`, with the session and the intent that it was planned with. */
export interface Round extends Planned {
  readonly session: Session;
  readonly intent: Intent;
  /** It was planned with no key, before OpenTofu has run, so only its steps that provision can be run. */
  readonly preview?: "whole" | "way in";
}

/** Observes, renders and plans. It changes nothing, here or on any machine. */
export function makePlan(session: Session, intent: Intent): Promise<Planned> {
  return makePlanWith(session, intent, false);
}

/** As `makePlan`, but it issues no certificate, and so needs no key. Steps that write a machine's files cannot be run from it. */
export function makePlanWithoutKey(session: Session, intent: Intent): Promise<Planned> {
  return makePlanWith(session, intent, true);
}

async function makePlanWith(
  session: Session,
  intent: Intent,
  preview: boolean,
  doubted: readonly Machine[] = [],
): Promise<Planned> {
  const { loaded, state, connections, task } = session;
  const { cluster } = loaded;
  const reach = reachOf(intent);
  const { only, without, asInstalled, ignoresAddons, prepareOnly } = reach;
  const planWith = intent.kind === "restore" ? intent.planner : undefined;
  const exists = state.record.installed !== undefined;
  const recorded = new Set(state.record.machines.map(({ name }) => name));
  const isPending = (name: string): boolean => exists && asInstalled && name !== only && !recorded.has(name);
  const machines = session.machines.filter(({ name }) => name !== without && !isPending(name));
  const departed = notAmong(state.record.machines, machines);
  const leaving = departed.filter(({ name }) => (only ?? name) === name);
  const takeover = adoptionUnderWay(session, intent);
  if (exists) refuseFixedChanges(session, machines);

  const [observation, { pki: issued, changes }] = await Promise.all([
    observeOwnMachines(session, machines, departed),
    pkiFor(session, machines, preview),
  ]);
  if (takeover) refuseMisfits(session, takeover, observation);
  const all = [...machines, ...departed];
  const unreachable = machines.filter(({ name }) => !factsOf(observation, name) && !observation.stopped.includes(name));
  if (!exists) refuseHalfInstall(session, machines, observation, unreachable);
  const updated = withUpdates(
    state.record,
    all.map(({ name }) => factsOf(observation, name)?.update),
  );
  // A restore takes the state's word for the version, whatever the release operator has done since.
  const before = planWith ? { ...state.record, updateSerial: updated.updateSerial } : updated;
  const installed = before.installed?.kubernetes;
  if (!preview) {
    connections.credentials = credentialsOf(issued);
    if (issued !== state.pki) await connections.renewClients();
  }

  const servers: ObservedServers = planWith ? { serving: new Map() } : await observeServers(session, all, observation);
  // A member is replaced only if its data is missing after it was seen to have started.
  const doubts = notAmong(startedWithoutData(all, observation, servers), doubted);
  if (doubts.length > 0) return makePlanWith(session, intent, preview, [...doubted, ...doubts]);
  const fresh = machines.filter(
    ({ name }) => factsOf(observation, name) && !factsOf(observation, name)?.record && !takeover,
  );
  const settled =
    leaving.length === 0 &&
    machines.every(({ name }) => factsOf(observation, name)?.running.kubelet ?? !factsOf(observation, name));
  const hold = asInstalled || takeover !== undefined || observation.stopped.length > 0;
  const { release, later, warning } = await nextRelease(
    session,
    { ...observation, ...servers, all, settled, record: before },
    hold,
  );
  const { linkMtu, sharesKernel } = await checkNewcomers(session, machines, observation, { release, only });

  const isFinal = !takeover && !prepareOnly && endsWayBack(before, issued, release);
  const adoption = takeover ?? (isFinal ? undefined : before.adoption);
  const pki = isFinal ? withoutFormerProviders(issued) : takeover ? pkiAtStage(issued, takeover) : issued;

  const input = await renderInputFor(session, { machines, release, pki, linkMtu, sharesKernel });
  const upgrading = installed !== undefined && installed !== release.kubernetes;
  const record: ClusterRecord = {
    ...before,
    machines: [
      ...machines.filter(
        ({ name }) => recorded.has(name) || factsOf(observation, name) || observation.stopped.includes(name),
      ),
      ...departed,
    ],
    adoption,
    podRanges: input.podRanges,
    etcdKnownToApi: etcdKnownToApi(before, [...machines, ...departed.filter((each) => !leaving.includes(each))]),
    linkMtu,
    sharesKernel,
    controllersSchedulable: controllersSchedulable(session),
    fixed: fixedSettings(cluster, machines),
    deletionProtection: cluster.deletionProtection ?? before.deletionProtection,
    upgradingTo: upgrading && !prepareOnly ? release.kubernetes : before.upgradingTo,
  };
  const unchanged = pki === state.pki && sameRecord(record, state.record);
  const objects = renderManifests(input).flatMap((manifest) => manifest.objects);
  const addons =
    planWith || ignoresAddons
      ? undefined
      : await resolveAddons(loaded, input, session.releases.addons(release, task), objects);
  const configs = renderMachines(withAddonImages(input, addons));
  const desired: Desired = {
    cluster,
    clusterId: state.clusterId,
    release,
    machines: configs.map(({ machine }) => machine),
    configs,
    objects,
    addons,
    inventory: inventoryOf(input),
    leaving,
    ownsMachines: session.platform.ownsMachines,
    stateCopyDigest: unchanged ? sha256(state.exportCopy()) : undefined,
    installed,
    kubeadmObjects: takeover && pki.former && JSON.parse(pki.former.objects.reveal()),
    reissued: Object.fromEntries(changes.map(({ id, reason }) => [id, reason])),
  };

  const absent = all.filter(({ name }) => !factsOf(observation, name)).length;
  const api =
    servers.serving.size > 0
      ? await observeApi(connections, servers.serving, { objects, absent, addons }, task)
      : undefined;
  const observed: Observed = { machines: observation.machines, members: servers.members, api };
  const answering = machines.filter(({ name }) => factsOf(observation, name));
  const warnings = [
    ...(warning ? [warning] : []),
    ...absenceWarnings(observation, unreachable, leaving, session.platform.ownsMachines),
    ...addonWarnings(api?.addons),
    ...poolWarnings(session, machines),
    ...(only === undefined ? [] : checkEtcdClients(record.etcdKnownToApi, { leaving, answering })),
    ...(api?.inventoryProblem ? [api.inventoryProblem] : []),
  ];
  if (upgrading || later.length > 0) {
    warnings.push(...(await upgradeWarnings(session, { ...observation, ...servers }, api)));
  }

  const ordinary = (): Steps =>
    withMachinesStarted(observation, only, () =>
      withPivot(desired, observed, (planWith ?? planSteps)(desired, observed, reach), { ...reach, pivots: !planWith }),
    );
  if (takeover?.stage === "machines") await refuseChangedCluster(session, desired, observed);
  const tidies = !adoption && only === undefined && !prepareOnly && intent.kind !== "maintain";
  const planned: Steps & Pick<Planned, "reaches"> = takeover
    ? planStage(takeover.stage, desired, observed, ordinary)
    : tidies
      ? withoutKubeadmCopies(ordinary(), desired, observed)
      : ordinary();
  const ahead =
    intent.kind === "maintain"
      ? undefined
      : await forecastTrouble(connections, { desired, observed, steps: planned.steps }, task);
  // A rotation or a restore that is under way must be able to end.
  if (ahead?.refusal && !preview && intent.kind !== "sync") throw ahead.refusal;
  warnings.push(...(ahead?.warnings ?? []));
  const plan: Plan = {
    version: 1,
    cluster: cluster.name,
    kubernetes: release.kubernetes,
    installed,
    takeover: takeover && (STAGES[takeover.stage].undoes ? "back" : "forward"),
    steps: withInterruptions(desired, planned.steps),
    later: prepareOnly ? [] : [...planned.later, ...later],
    adds: fresh.map(({ name }) => name).filter((name) => (only ?? name) === name),
    osReboots: intent.kind === "apply" ? pendingOsReboots(desired, observed) : undefined,
    lostEmptyDirs: ahead?.lostEmptyDirs,
    removes: leaving.map(({ name }) => name),
    unreachable: unreachable.map(({ name }) => name),
    warnings,
    fingerprint: fingerprintOf(session, release, observed, planned.steps),
  };
  const { reaches } = planned;
  return {
    plan: await withVolumes(session, plan, { desired, observed, reach }),
    desired,
    observed,
    pki,
    record,
    reaches,
  };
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
