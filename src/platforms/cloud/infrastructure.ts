import { rm } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { BootkeelError, messageOf, tried } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { namesOf } from "../../base/named.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { resolvePath } from "../../config/values.ts";
import { forgetKey, knownHostsFile } from "../../host/ssh/known-hosts.ts";
import { withBalancerNeeds } from "./completion.ts";
import type { Setting } from "./describe.ts";
import { baseFiles, type Files, importFiles, OUTPUT, resourceFiles, searchFiles } from "./files.ts";
import type { KnownGroups } from "./generation.ts";
import { shareState } from "./local-state.ts";
import { BASTION, groupIdentity, type Model, machineResource } from "./model.ts";
import { requireMachines } from "./module.ts";
import {
  type InfrastructureRecord,
  type KnownOutputs,
  parseOutputs,
  readInfrastructureRecord,
  readOutputs,
  valueIn,
  writeInfrastructureRecord,
} from "./record.ts";
import { alters, holdsMachines, isMachine, isResource, removes } from "./resources.ts";
import { labelOf } from "./stack.ts";
import * as tofu from "./tofu.ts";
import type { Message } from "./tofu-process.ts";
import { type PoolPointer, withTokens } from "./tokens.ts";

export const INFRASTRUCTURE_STEP = "infrastructure";

export interface Change extends tofu.SavedPlan {
  readonly model: Model;
  /** The machines that are made anew although OpenTofu sees no difference. */
  readonly remaking: readonly string[];
  /** Read only where something changes in place or is replaced. */
  readonly details: tofu.PlanDetails;
}

export type Tofu = typeof tofu;

/** What destroying would start from. */
export interface FoundResources {
  /** The addresses in OpenTofu's state. */
  readonly listed: readonly string[];
  /** Those of them that the cloud shows to these credentials. */
  readonly found: readonly string[];
  /** The prefix of the cluster whose state it is, once an apply has finished. */
  readonly owner?: string;
}

/** One cluster's OpenTofu state, and Bootkeel's record of it. */
export class Infrastructure {
  readonly setting: Setting;
  readonly directory: string;
  /** The file of outputs, where the user's own pipeline runs OpenTofu. */
  readonly pipeline: string | undefined;
  readonly #hostKeys: string;
  readonly #pointerOf: PoolPointer;
  readonly #tofu: Tofu;
  readonly #inTurn = pLimit(1);
  #record: Partial<InfrastructureRecord>;
  #isNew = false;

  constructor(setting: Setting, stateDirectory: string, pointerOf: PoolPointer = () => undefined, runner: Tofu = tofu) {
    const { outputs } = setting.settings.tofu;
    this.setting = setting;
    this.directory = join(stateDirectory, "infra");
    this.pipeline = outputs && resolvePath(setting.loaded, outputs);
    this.#hostKeys = knownHostsFile(stateDirectory);
    this.#pointerOf = pointerOf;
    this.#tofu = runner;
    this.#record = this.pipeline
      ? { outputs: readOutputs(this.pipeline, setting.prefix) }
      : (readInfrastructureRecord(this.directory) ?? {});
  }

  /** What OpenTofu was last asked for. */
  get model(): Model | undefined {
    return this.#record.model;
  }

  get outputs(): KnownOutputs | undefined {
    return this.#record.outputs;
  }

  /** Those of the instances that are known to exist. */
  get instanceNames(): string[] {
    return Object.keys(this.outputs?.instances ?? {});
  }

  /** The groups that exist, or that a run has begun to make. */
  get groups(): KnownGroups {
    const [recorded, given] = [this.model?.groups.map(groupIdentity), this.outputs?.groups];
    if (!recorded && !given) return this.outputs ? undefined : [];
    return [...(recorded ?? []), ...(given ?? [])];
  }

  /** It was made from nothing since it was opened. */
  get isNew(): boolean {
    return this.#isNew;
  }

  /** How far an interrupted run came. */
  get progress(): Pick<InfrastructureRecord, "leaving" | "remaking" | "destroyed"> {
    return this.#record;
  }

  /** The cluster file, with the API's name and whatever else only the cloud knows. */
  complete(): LoadedCluster {
    const { loaded, settings } = this.setting;
    const { type } = settings;
    const cluster = withBalancerNeeds(loaded.cluster, settings, this.outputs?.balancers.ingress);
    const names = [
      settings.dns && `${cluster.name}.${settings.dns.zone}`,
      this.outputs?.balancers.api?.toLowerCase(),
    ].filter((name) => name !== undefined);
    const { endpoint = names[0], sans } = cluster.controlPlane;
    const platform = { ...cluster.platform, [type]: { ...cluster.platform[type], made: this.outputs?.facts } };
    return {
      ...loaded,
      cluster: { ...cluster, platform, controlPlane: { ...cluster.controlPlane, endpoint, sans: [...sans, ...names] } },
    };
  }

  files(model: Model): Files {
    const { cloud, settings } = this.setting;
    // A cluster whose root CA has lost its key can still be planned, and have its machines replaced.
    const signed = tried(() => withTokens(model, this.#pointerOf)) ?? model;
    return { ...baseFiles(cloud, model, settings.tofu), ...resourceFiles(cloud, signed) };
  }

  async plan(model: Model, task: Task, remaking: readonly string[] = []): Promise<Change> {
    const { machineType, module } = this.setting.cloud;
    const listed = module ? await this.listed(model, task) : [];
    const addresses = remaking.flatMap((name) =>
      machineType ? `${machineType}.${labelOf(machineResource(name))}` : listed.filter((each) => isMachine(each, name)),
    );
    const flags = addresses.map((address) => `-replace=${address}`);
    const files = this.files(model);
    const planWith = (more: Files): Promise<tofu.SavedPlan> =>
      this.#tofu.plan(this.#workspace({ ...files, ...more }), task, ...flags);
    let saved = await planWith({});
    if (module) requireMachines(module.folder, model, [...listed, ...saved.changes.map(({ address }) => address)]);
    const holder = this.setting.cloud.volumeHolder;
    if (holder && saved.changes.some(({ address, action }) => address === holder.address && action === "create")) {
      // `destroy` may have left it, for a restore to find. Where it has not, there is nothing to import.
      saved = await planWith(importFiles(holder.address, holder.id(model))).catch(
        tofu.onComplaint(/non-existent remote object/, () => saved),
      );
    }
    const details = saved.changes.some(alters) ? await this.#tofu.show(this.#workspace(files), saved, task) : {};
    return { model, remaking, details, ...saved };
  }

  /**
   * For a record that is lost or behind, or a run that was killed at its very end. It drops the instances that have
   * since been deleted or replaced, saves no record, and says whether OpenTofu's state has outputs.
   */
  async recallOutputs(model: Model, task: Task): Promise<boolean> {
    const printed = await this.#tofu.output(this.#workspace(this.files(model)), task);
    if (!valueIn(printed)) return false;
    const outputs = parseOutputs(printed, model.prefix, "OpenTofu's state");
    const gone = this.#forgetReplaced(outputs);
    const was = this.model && {
      ...this.model,
      instances: this.model.instances.filter(({ name }) => !gone.includes(name)),
    };
    this.#record = { ...this.#record, model: was, outputs };
    return true;
  }

  /** Records this as what exists, and runs nothing. */
  adopt(model: Model): Promise<void> {
    return this.#save({ model, outputs: this.outputs, leaving: this.progress.leaving });
  }

  async listed(model: Model, task: Task): Promise<string[]> {
    return (await this.#tofu.list(this.#bare(model), task)).filter(isResource);
  }

  /** It looks nothing up, and so works where a plan does not, as when an image has been deleted. */
  async sight(model: Model, task: Task): Promise<FoundResources> {
    const listed = await this.listed(model, task);
    if (listed.length === 0) return { listed, found: [] };
    const printed = await this.#tofu.output(this.#bare(model), task);
    const { changes } = await this.#tofu.plan(this.#bare(model), task, "-destroy");
    const found = changes.filter(removes).map(({ address }) => address);
    return { listed, found: found.filter(isResource), owner: valueIn(printed)?.prefix };
  }

  async apply(change: Change, task: Task): Promise<void> {
    const { model, changes, remaking } = change;
    this.#isNew ||= !this.model && !this.outputs;
    const leaving = changes.flatMap(({ address, action }) =>
      action === "delete" && holdsMachines(address) ? [address] : [],
    );
    // If no token can be signed, this says so before a group is made without one.
    if (changes.some(({ address, action }) => /\.pool_/.test(address) && /create|replace/.test(action)))
      withTokens(model, this.#pointerOf);
    const progress = { ...(leaving.length > 0 && { leaving }), ...(remaking.length > 0 && { remaking }) };
    await this.#save({ model, outputs: this.outputs, ...progress });
    const workspace = this.#workspace(this.files(model));
    const isNeeded = changes.length > 0 || change.changesOutputs;
    const known = isDeepStrictEqual(this.instanceNames.sort(), namesOf(model.instances).sort());
    if (!isNeeded && known) return;
    const printed = await (isNeeded
      ? this.#tofu.apply(workspace, change, progressOf(task, changes.length), task)
      : this.#tofu.output(workspace, task));
    const outputs = parseOutputs(printed, model.prefix, "OpenTofu's state");
    this.#forgetReplaced(outputs);
    await this.#save({ model, outputs });
  }

  /** Such changes take turns, and each is planned only when its turn has come. */
  amend(plan: () => Promise<Change>, task: Task): Promise<void> {
    return this.#inTurn(async () => this.apply(await plan(), task));
  }

  requireModel(): Model {
    if (this.model) return this.model;
    throw new BootkeelError("cloud.not-recorded", "the state folder has no record of the infrastructure", {
      where: this.directory,
      fix: "Bring infra/ back from where the cluster was made. Or check tofu.backend, and run `bootkeel state rebuild`.",
    });
  }

  /** Gives what still has the cluster's tag. */
  async destroy(model: Model, deleteVolumes: boolean, task: Task): Promise<string[]> {
    const { cloud, settings } = this.setting;
    const files = baseFiles(cloud, model, settings.tofu, deleteVolumes);
    const workspace = this.#workspace(files);
    const [gone, kept]: [string[], string[]] = [[], []];
    const progress = progressOf(task);
    const onMessage = (message: Message): void => {
      if (message.type === "apply_start" && message.hook?.id_value) gone.push(message.hook.id_value);
      progress(message);
    };
    const destroyAllBut = async (spared?: { readonly address: string }): Promise<void> => {
      if (spared) await this.#tofu.forget(workspace, spared.address, task);
      await this.#tofu.destroy(workspace, onMessage, task);
    };
    const search = async (): Promise<string[]> => {
      if (!cloud.tagged) return [];
      const searching = this.#workspace({ ...files, ...searchFiles(cloud, model) });
      const { planned_values } = await this.#tofu.show(searching, await this.#tofu.plan(searching, task), task);
      // A cloud's index of tags lags behind.
      return ((planned_values?.outputs?.[OUTPUT]?.value ?? []) as string[]).filter(
        (found) => !gone.some((id) => found.endsWith(id)),
      );
    };
    await this.#save({ model, destroyed: this.progress.destroyed });
    try {
      await destroyAllBut(deleteVolumes ? undefined : cloud.volumeHolder).catch((error: unknown) => {
        const { undeletable } = cloud;
        if (!(error instanceof BootkeelError) || !undeletable?.complaint.test(error.evidence.join())) throw error;
        kept.push(undeletable.describe(model));
        return destroyAllBut(undeletable);
      });
    } catch (error) {
      if (!(error instanceof BootkeelError) || task.signal.aborted) throw error;
      const evidence = [...error.evidence, ...(await search().catch(() => [])).map((found) => `still there: ${found}`)];
      const fix = "The state folder is kept. Delete what stands in the way, and run `bootkeel destroy` again.";
      throw new BootkeelError("destroy.incomplete", error.message, { evidence, fix });
    }
    await this.#save({ model, destroyed: true });
    const left = await search().catch((error: unknown) => [
      `whatever has the tag ${model.prefix}: the search failed (${messageOf(error)})`,
    ]);
    for (const folder of [this.directory, tofu.cacheOf(workspace)]) await rm(folder, { recursive: true, force: true });
    return [...kept, ...left];
  }

  #bare(model: Model): tofu.Workspace {
    return this.#workspace(baseFiles(this.setting.cloud, model, this.setting.settings.tofu));
  }

  #workspace(files: Files): tofu.Workspace {
    const { loaded, settings, cloud } = this.setting;
    const { program } = settings.tofu;
    return {
      program: program?.includes("/") ? resolvePath(loaded, program) : program,
      directory: this.directory,
      module: cloud.module?.folder,
      files,
    };
  }

  async #save(made: InfrastructureRecord): Promise<void> {
    await writeInfrastructureRecord(this.directory, made);
    await shareState(this.directory);
    this.#record = made;
  }

  /** A new instance has a new host key. Gives the names of the instances that are no more. */
  #forgetReplaced(now: KnownOutputs): string[] {
    const gone = Object.entries(this.outputs?.instances ?? {}).filter(
      ([name, { id }]) => now.instances[name]?.id !== id,
    );
    for (const [name, { publicAddress }] of gone) {
      forgetKey({ file: this.#hostKeys, name: name === BASTION ? `jump/${publicAddress}` : name });
    }
    return gone.map(([name]) => name);
  }
}

const VERBS: Readonly<Record<string, string>> = { create: "making", update: "changing", delete: "deleting" };

function progressOf(task: Task, total?: number): (message: Message) => void {
  const [running, done] = [new Map<string, string>(), new Set<string>()];
  return ({ type, hook }) => {
    const verb = VERBS[hook?.action ?? ""];
    if (!hook || !verb || (type !== "apply_start" && type !== "apply_complete")) return;
    const { addr } = hook.resource;
    if (type === "apply_start") running.set(addr, `${verb} ${addr}`);
    else if (running.delete(addr)) done.add(addr);
    const [detail] = running.values();
    if (detail)
      task.emit({ type: "progress", id: INFRASTRUCTURE_STEP, detail, ...(total && { done: done.size, total }) });
  };
}
