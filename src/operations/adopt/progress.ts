import { isDeepStrictEqual } from "node:util";
import { BadInput, BootkeelError } from "../../base/errors.ts";
import { namesOf, notAmong } from "../../base/named.ts";
import { joinPoolsOf } from "../../config/boot.ts";
import { machineLabel } from "../../config/machine.ts";
import { readKubeadmObjects } from "../../engine/adopt/kubeadm-objects.ts";
import { STAGES } from "../../engine/adopt/stages.ts";
import { type Desired, objectKey } from "../../engine/desired.ts";
import { factsOf, type Observed } from "../../engine/observed.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { withFormerProviders } from "../../pki/encryption.ts";
import type { Pki } from "../../pki/pki.ts";
import { isMet } from "../../release/feed/choose.ts";
import type { Release } from "../../release/release.ts";
import { minorOf } from "../../release/table.ts";
import { type Adoption, type ClusterRecord, isChangingHands } from "../../state/record.ts";
import { throwAll } from "../session/guards.ts";
import type { Intent } from "../session/intent.ts";
import type { Session } from "../session/types.ts";

const READ_AGAIN =
  "Nothing was changed. Move the cluster file, its lock file and the state folder away, and run `bootkeel adopt` again.";

/** The stage that this run works on, if it takes the cluster over or gives it back. */
export function adoptionUnderWay(session: Session, intent: Intent): Adoption | undefined {
  const { adoption } = session.state.record;
  const undoes = intent.kind === "undo-adoption";
  if (!adoption || (isOver(adoption) && !undoes)) return undefined;
  // These are the ways out when a machine is lost midway.
  if (intent.kind === "remove" || intent.kind === "restore") return undefined;
  const isWhole =
    intent.kind === "sync" || (intent.kind === "apply" && intent.only === undefined && !intent.prepareOnly);
  if (!undoes && !isWhole) refuseUnfinishedTakeover(session.state.record);
  // kubeadm's machines have no certificate of Bootkeel's to lend.
  session.state.requireUnlocked();
  // A restore must be able to end, whatever the file has gained since the takeover.
  if (intent.kind !== "sync") refuseOtherWork(session);
  const stage = STAGES[adoption.stage];
  return (stage.undoes ?? false) === undoes ? adoption : { ...adoption, stage: stage.reverse };
}

/** With no way back to keep kubeadm's keys for, the last stage is an ordinary change that drops them. */
function isOver({ stage, undoableUntil }: Adoption): boolean {
  return stage === "done" || (stage === "seal" && !undoableUntil);
}

export function refuseUnfinishedTakeover(record: ClusterRecord): void {
  if (!isChangingHands(record)) return;
  throw new BootkeelError("adopt.unfinished", "the takeover from kubeadm is not finished", {
    fix: "A plain `bootkeel apply` finishes it, and `bootkeel adopt --undo` undoes it.",
  });
}

/** kubeadm could not be given these back, and the stages make no room for them. */
function refuseOtherWork({ loaded, machines, state }: Session): void {
  const { cluster } = loaded;
  const kubernetes = state.record.installed?.kubernetes ?? "";
  const refusal = (path: readonly string[], message: string): BootkeelError =>
    new BadInput("adopt.other-work", message, {
      where: loaded.locate(path),
      fix: "Put that back as `bootkeel adopt` wrote it. It can change once the takeover has finished.",
    });
  const others = namesOf([...notAmong(machines, state.record.machines), ...notAmong(state.record.machines, machines)]);
  const errors = [
    !isMet(cluster.kubernetes.version, kubernetes) &&
      refusal(["kubernetes", "version"], `the cluster runs ${kubernetes}`),
    others.length > 0 && refusal(["machines"], `the file and the cluster differ by ${others.join(", ")}`),
    cluster.controlPlane.mode === "selfHosted" && refusal(["controlPlane", "mode"], "kubeadm runs static pods"),
    cluster.controlPlane.vip !== undefined && refusal(["controlPlane", "vip"], "kubeadm runs no VIP"),
    cluster.operator !== undefined && refusal(["operator"], "kubeadm runs no release operator"),
    joinPoolsOf(cluster).length > 0 && refusal(["pools"], "kubeadm has no pools that join by themselves"),
    machines.some(({ settings }) => settings.containerd?.use !== "existing") &&
      refusal(["machineDefaults", "containerd"], "kubeadm's pods run in each machine's own containerd"),
  ];
  throwAll(
    "adopt.other-work",
    "changes must wait for the takeover",
    errors.flatMap((error) => error || []),
  );
}

/** A stage that missed a machine could leave Secrets that its API server cannot open. */
export function refuseMisfits({ machines }: Session, adoption: Adoption, observed: Pick<Observed, "machines">): void {
  const undoes = STAGES[adoption.stage].undoes;
  const isBegun = machines.some(({ name }) => factsOf(observed, name)?.record);
  const errors = machines.flatMap((machine) => {
    const facts = factsOf(observed, machine.name);
    const refusal = (code: string, message: string, fix: string): BootkeelError =>
      new BootkeelError(code, message, { where: machineLabel(machine), fix });
    const remove = `\`bootkeel machine remove ${machine.name}\``;
    // By then it has been taken over, and it stores no Secret.
    if (!facts && machine.role === "worker" && !undoes && adoption.stage !== "machines") return [];
    if (!facts)
      return refusal(
        "adopt.machine-down",
        "it does not answer",
        `Bring it back. If it is gone for good, use ${remove}.`,
      );
    if (undoes && !facts.kubeadm) {
      return refusal(
        "adopt.no-way-back",
        "it has none of kubeadm's files",
        `Take it out with ${remove} and from the file first.`,
      );
    }
    if (undoes || facts.record || facts.kubeadm?.digest === adoption.digests[machine.name]) return [];
    return refusal(
      "adopt.changed",
      "its static pods or its kubelet's settings have changed since `adopt` read them",
      isBegun ? `Put them back, or take it out with ${remove}, or go back with \`bootkeel adopt --undo\`.` : READ_AGAIN,
    );
  });
  throwAll("machines.refused", "machines cannot be used", errors);
}

/** Since `adopt` read the cluster, an edit would be lost, and a new Node left with no one to renew its certificates. */
export async function refuseChangedCluster(
  { machines, state, connections, task }: Session,
  { release, kubeadmObjects = [] }: Desired,
  observed: Observed,
): Promise<void> {
  if (!observed.api || machines.some(({ name }) => factsOf(observed, name)?.record)) return;
  const live = (await connections.withApi(readKubeadmObjects, task.signal)) as KubeObject[];
  // Controllers and autoscalers change the other kinds.
  const edited = live.filter(
    (object) =>
      object.kind === "ConfigMap" &&
      !kubeadmObjects.some(
        (read) => objectKey(read) === objectKey(object) && isDeepStrictEqual(read.data, object.data),
      ),
  );
  const others = observed.api.nodes
    .map(({ metadata }) => metadata.name)
    .filter((name) => !namesOf(machines).includes(name));
  const etcd = state.record.installed?.etcd ?? "";
  const evidence = [
    ...others.map((name) => `it has the Node ${name}`),
    ...edited.map((object) => `${objectKey(object)} has changed`),
    ...(observed.api.version === release.kubernetes ? [] : [`it runs ${observed.api.version}`]),
    ...(observed.members && minorOf(etcd) !== minorOf(release.images.etcd.version)
      ? [`it runs etcd ${etcd}, and the lock file gives ${release.images.etcd.version}`]
      : []),
  ];
  if (evidence.length === 0) return;
  throw new BootkeelError("adopt.changed", "the cluster is not as `adopt` wrote it down", {
    evidence,
    fix: READ_AGAIN,
  });
}

/** The keys as this stage needs them. */
export function pkiAtStage(pki: Pki, { stage }: Adoption): Pki {
  const use = STAGES[stage].former;
  return !pki.former || pki.former.use === use ? pki : withFormerProviders(pki, { ...pki.former, use });
}

/** kubeadm's files fit neither other versions nor other keys. */
export function endsWayBack({ adoption, installed }: ClusterRecord, pki: Pki, release: Release): boolean {
  if (!adoption || !isOver(adoption)) return false;
  const movesEtcd = minorOf(installed?.etcd ?? "") !== minorOf(release.images.etcd.version);
  return (
    !adoption.undoableUntil || pki.rotation !== undefined || release.kubernetes !== adoption.kubernetes || movesEtcd
  );
}

/** This is saved before any data is replaced, so it must suit both the backup's Secrets and those of now. */
export function adoptionAfterRestore(now: ClusterRecord, saved: ClusterRecord): Adoption | undefined {
  if (!saved.adoption || !(now.adoption || isChangingHands(saved))) return undefined;
  const stages = [saved.adoption.stage, now.adoption?.stage ?? "done"];
  const areAsKubeadms = stages.every((stage) => stage === "machines" || stage === "give-back");
  const stage = areAsKubeadms ? "machines" : isChangingHands(saved) || isChangingHands(now) ? "restored" : "done";
  return { ...saved.adoption, stage, undoableUntil: now.adoption?.undoableUntil };
}
