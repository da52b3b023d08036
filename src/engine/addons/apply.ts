import { BootkeelError } from "../../base/errors.ts";
import { KubeError } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { HELM_HOOK } from "../../render/addons/combine.ts";
import { RESTARTS_ANNOTATION } from "../../render/addons/names.ts";
import { crdSpecOf, identityOf } from "../../render/addons/normalize.ts";
import { type AddonObject, isSecret, NO_ADDONS, type ResolvedAddon, revealed } from "../../render/addons/resolved.ts";
import { type ClusterRun, type StepContext, withApi } from "../actions/context.ts";
import { objectKey } from "../desired.ts";
import type { AddonRecord } from "../observed.ts";
import { asApplied } from "./observe.ts";
import { hasFailed, whyNotReady } from "./readiness.ts";
import { readRecord, referencesOf, writeRecord } from "./record.ts";
import { refusalEvidence } from "./refusal.ts";
import type { Resources } from "./resources.ts";
import { awaitReady, deleteAll, settleAll, whyNotDeleted } from "./settle.ts";
import { inWaves } from "./waves.ts";

export async function applyAddon(
  context: StepContext<ClusterRun>,
  addon: ResolvedAddon,
  identities: readonly string[],
): Promise<void> {
  const record = await updateRecord(context, addon, { unfinished: true, ...(addon.secret && { secret: true }) });
  const desired = new Set(identities);
  // A Job that failed in an earlier run does not differ, and must still run again.
  const entries = addon.objects.filter(({ object }) => desired.has(identityOf(object)) || runsOnce(object));
  const [foundations = [], ...waves] = inWaves(entries, ({ object }) => object);
  await applyAll(context, addon, foundations);
  await awaitReady(context, addon, foundations.map(({ object }) => object).filter(crdSpecOf));
  await runHooks(context, addon, record, "pre");
  for (const wave of waves) await applyAll(context, addon, wave, desired);
  await restartReaders(context, addon);
}

export async function awaitAddon(context: StepContext<ClusterRun>, addon: ResolvedAddon): Promise<void> {
  const objects = addon.objects.map(({ object }) => object);
  if (addon.wait) await awaitReady(context, addon, objects);
  const record = await withApi(context, (client) => readRecord(client, addon.name));
  await runHooks(context, addon, record, "post");
  await updateRecord(context, addon, {
    revision: addon.revision,
    unfinished: undefined,
    secret: addon.secret || undefined,
  });
}

function updateRecord(
  context: StepContext<ClusterRun>,
  addon: ResolvedAddon,
  change: Partial<AddonRecord>,
): Promise<AddonRecord> {
  return withApi(context, async (client) => {
    const old = await readRecord(client, addon.name);
    const objects = new Map([...(old?.objects ?? []), ...referencesOf(addon)].map((each) => [identityOf(each), each]));
    const { name, prune } = addon;
    const record: AddonRecord = { ...old, version: 1, name, prune, objects: [...objects.values()], ...change };
    await writeRecord(client, record);
    return record;
  });
}

/** Those outside `differing` are applied only if they have failed. */
function applyAll(
  context: StepContext<ClusterRun>,
  addon: ResolvedAddon,
  entries: readonly AddonObject[],
  differing?: ReadonlySet<string>,
): Promise<void> {
  const { concealed } = context.desired.addons ?? NO_ADDONS;
  const refused = (message: string, fix: string, evidence?: readonly string[]): BootkeelError =>
    new BootkeelError("addon.refused", `addon ${addon.name}: ${message}`, { where: addon.where, evidence, fix });
  const ORDER = "Check its apiVersion and kind. If another addon brings its CRD or webhook, name that one in `after`.";

  const due = new Set(entries.filter(({ object }) => differing?.has(identityOf(object)) ?? true));
  const attempt = async (resources: Resources, entry: AddonObject): Promise<string | undefined> => {
    const { object } = entry;
    const found = await resources.locate(object);
    if (!found) {
      const reason = `the API serves no ${object.kind} in ${object.apiVersion}`;
      // Only a group with a dot can come from a CRD.
      if (!object.apiVersion.includes(".")) throw refused(reason, ORDER);
      return reason;
    }
    const live = entry.varying.length > 0 || runsOnce(object) ? await resources.get(object) : undefined;
    if (live && hasFailed(live)) due.add(entry);
    if (!due.has(entry)) return undefined;
    if (live && runsOnce(object)) {
      // Little of a Job or a Pod can be changed in place.
      const reason = await whyNotDeleted(resources, object);
      if (reason) return reason;
    }
    try {
      const applied = revealed(asApplied(entry, live), concealed);
      await resources.client.apply((await resources.locate(applied))?.object ?? applied, { path: found.path });
      return undefined;
    } catch (error) {
      if (!(error instanceof KubeError) || [0, 429].includes(error.status)) throw error;
      const said = error.message.replace(/^.*? with \d+: /, "");
      if (/failed calling webhook|being terminated|is terminating/.test(said)) {
        return `${objectKey(object)} waits: ${said.replace(/: .*: /, ": ")}`;
      }
      if (error.status > 500 || /"bootkeel:installer" cannot|^etcdserver/.test(said)) throw error;
      const fix = /immutable|Forbidden: updates/.test(said)
        ? "That field cannot change in place. Delete the object with kubectl and apply again."
        : "Correct the addon, and apply again.";
      const evidence = refusalEvidence([said, ...error.evidence], addon.secret || isSecret(object));
      throw refused(`the API refuses ${objectKey(object)}`, fix, evidence);
    }
  };
  return settleAll(context, entries, attempt, (reason, patience) =>
    refused(`no progress in ${patience}: ${reason}`, ORDER),
  );
}

function runsOnce({ apiVersion, kind }: KubeObject): boolean {
  return (kind === "Job" && apiVersion === "batch/v1") || (kind === "Pod" && apiVersion === "v1");
}

/** As Helm does: in the order of weight, each Job or Pod to its end. */
async function runHooks(
  context: StepContext<ClusterRun>,
  addon: ResolvedAddon,
  record: AddonRecord | undefined,
  when: "pre" | "post",
): Promise<void> {
  if (record?.revision === addon.revision) return;
  const event = `${when}-${record?.revision ? "upgrade" : "install"}`;
  const setting = ({ metadata }: KubeObject, suffix: string): string =>
    metadata.annotations?.[HELM_HOOK + suffix] ?? "";
  const weightOf = (hook: KubeObject): number => Number(setting(hook, "-weight")) || 0;
  const hooks = inWaves(addon.hooks, (hook) => hook)
    .flat()
    .filter((hook) => setting(hook, "").includes(event))
    .sort((a, b) => weightOf(a) - weightOf(b));
  const unfinished = (live: KubeObject, absent: number): string | undefined =>
    live.kind === "Pod" && (live.status as { phase?: string } | undefined)?.phase !== "Succeeded"
      ? `${objectKey(live)} has not finished`
      : whyNotReady(live, absent);
  for (const object of hooks) {
    await applyAll(context, addon, [{ object, varying: [] }]);
    if (runsOnce(object) || crdSpecOf(object)) await awaitReady(context, addon, [object], unfinished);
  }
  const spent = hooks.filter((hook) => setting(hook, "-delete-policy").includes("hook-succeeded") && !crdSpecOf(hook));
  await deleteAll(context, spent);
}

/**
 * Restarts each Deployment whose Secret has changed, by noting the Secret's version in its pods. A digest would let
 * those who can read pods check guesses at the Secret.
 */
async function restartReaders(context: StepContext<ClusterRun>, addon: ResolvedAddon): Promise<void> {
  for (const { object } of addon.objects) {
    const { name, namespace, annotations: marks } = object.metadata;
    const reader = marks?.[RESTARTS_ANNOTATION];
    if (!reader || !isSecret(object)) continue;
    await withApi(context, async (client) => {
      const path = `/api/v1/namespaces/${namespace}/secrets/${name}`;
      const { metadata } = await client.request<{ metadata: { resourceVersion: string } }>("GET", path);
      const annotations = { "bootkeel.io/secret-version": metadata.resourceVersion };
      const patch = { spec: { template: { metadata: { annotations } } } };
      await client.mergePatch(`/apis/apps/v1/namespaces/${namespace}/deployments/${reader}`, patch);
    });
  }
}
