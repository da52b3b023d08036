import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import type { JsonObject } from "../../../src/base/json.ts";
import { declaredMachines } from "../../../src/config/expand.ts";
import { clusterFromObject } from "../../../src/config/load.ts";
import type { LoadedCluster } from "../../../src/config/loaded.ts";
import type { Plan } from "../../../src/engine/step.ts";
import { isCordonedByUs } from "../../../src/kube/drain.ts";
import { type ApplyOptions, apply } from "../../../src/operations/apply.ts";
import { plan } from "../../../src/operations/plan.ts";
import { etcdPeerUrl } from "../../../src/render/components/etcd.ts";
import { StateFolder } from "../../../src/state/folder.ts";
import type { StateFile } from "../../../src/state/format.ts";
import { scratchFolder } from "../trust.ts";
import { simulatedDrivers } from "./drivers.ts";
import { harmIn, isOfGroup, nodesOf } from "./harm.ts";
import { handToKubeadm } from "./kubeadm.ts";
import { blankMachine, boot } from "./machines.ts";
import { emptyWorld, stage } from "./stage.ts";
import { addWorkload, storeSecrets } from "./workload.ts";
import { type SimulatedMachine, serves, type World } from "./world.ts";

const ROLES: Readonly<Record<string, readonly [role: string, network: number]>> = {
  c: ["control-plane", 10],
  w: ["worker", 20],
  e: ["etcd", 30],
};

/** What `adopt` puts in every cluster file. */
export const ADOPTED = { machineDefaults: { containerd: { use: "existing" } } };

function read(file: string): string {
  return existsSync(file) ? readFileSync(file, "utf8") : "";
}

function write(file: string, text: string): void {
  if (text !== "") mkdirSync(join(file, ".."), { recursive: true });
  if (text === "") rmSync(file, { force: true });
  else writeFileSync(file, text);
}

/** A user's folder, and simulated machines. Names such as `c2`, `w1` and `e3` give a machine its role and address. */
export class Simulation {
  loaded: LoadedCluster;
  /** Every point so far at which a run could have been killed. */
  readonly moments: string[] = [];
  readonly #directory = scratchFolder();
  readonly #stateFile = join(this.#directory, ".bootkeel", "test", "state.json");
  readonly #recordFile = join(this.#stateFile, "../infra/made.json");
  #kept: Map<string, string> | undefined;
  #only = /./;

  constructor(names: string, keys: JsonObject = {}) {
    vi.stubEnv("XDG_CONFIG_HOME", join(this.#directory, "config"));
    vi.stubEnv("XDG_CACHE_HOME", join(this.#directory, "cache"));
    vi.stubEnv("BOOTKEEL_KEY_FILE", undefined);
    stage.world = emptyWorld();
    stage.moment = (label) => this.#reached(label);
    this.loaded = this.edit(names, keys);
  }

  static async installed(names: string, keys: JsonObject = {}): Promise<Simulation> {
    const simulation = new Simulation(names, keys);
    await simulation.apply();
    stage.world.inService = true;
    simulation.moments.length = 0;
    return simulation;
  }

  /** A cluster that kubeadm runs, with a workload, just after `adopt`. Its Secrets are stored with `providers`. */
  static async adopted(names: string, providers: JsonObject[] = [{ identity: {} }]): Promise<Simulation> {
    const simulation = await Simulation.installed(names);
    await handToKubeadm(stage.world, await simulation.openState(), providers);
    addWorkload(stage.world);
    simulation.edit(names, ADOPTED);
    return simulation;
  }

  async openState(): Promise<StateFolder> {
    const state = await StateFolder.open(join(this.#stateFile, ".."));
    if (!state) throw new Error("there is no state");
    return state;
  }

  get world(): World {
    return stage.world;
  }

  /** The ids of the steps that have been run since the install. */
  get stepsRun(): string[] {
    return this.moments.flatMap((label) => /^after (.*)/.exec(label)?.[1] ?? []);
  }

  get state(): string {
    return read(this.#stateFile);
  }

  set state(text: string) {
    write(this.#stateFile, text);
  }

  /** Replaces the cluster file. A name that is new gets a blank machine, unless a cloud is to make it. */
  edit(names: string, keys: JsonObject = {}): LoadedCluster {
    const machines = names.split(" ").map((name) => {
      const [role = "", network = 0] = ROLES[name.charAt(0)] ?? [];
      if ((keys.platform as JsonObject | undefined)?.aws) return { name, role };
      const address = `192.0.2.${network + Number(name.slice(1))}`;
      this.world.machines[name] ??= blankMachine(name, etcdPeerUrl(address));
      return { name, role, address };
    });
    const { version = "1.32.3", ...rest } = keys;
    const file = { apiVersion: "bootkeel/v1", kind: "Cluster", name: "test", platform: { type: "ssh" }, machines };
    const loaded = clusterFromObject(
      { ...file, kubernetes: { version, source: "packages" }, ...rest },
      this.#directory,
    );
    this.loaded = Object.assign(loaded, { drivers: simulatedDrivers(join(this.#stateFile, "..")) });
    return this.loaded;
  }

  machine(name: string): SimulatedMachine {
    const machine = this.world.machines[name];
    if (!machine) throw new Error(`there is no machine ${name}`);
    return machine;
  }

  powerOff(name: string): void {
    Object.assign(this.machine(name), { up: false, running: {} });
  }

  powerOn(name: string): void {
    boot(this.machine(name));
  }

  reinstall(name: string): void {
    this.world.machines[name] = blankMachine(name, this.machine(name).peerURL);
  }

  plan(): Promise<Plan> {
    return plan(this.loaded);
  }

  /** It may remove any machine. */
  async apply(options: ApplyOptions = {}): Promise<void> {
    await apply(this.loaded, { allowRemove: Object.keys(this.world.machines), ...options });
  }

  /** The world matches the file, by its own account and by a new plan's. */
  async expectConverged(): Promise<void> {
    const [machines, { kubernetes }] = [declaredMachines(this.loaded.cluster), this.loaded.cluster];
    const named = (role?: string): string[] =>
      machines.flatMap((each) => ((role ?? each.role) === each.role ? [each.name] : [])).sort();
    const nodes = nodesOf(this.world);
    const { record, trust: pki } = JSON.parse(this.state) as StateFile;
    expect({
      state: [record.installed?.kubernetes, record.upgradingTo, pki?.rotation, record.machines.length],
      members: this.world.members.map(({ name, isLearner }) => (isLearner ? "a learner" : name)).sort(),
      serving: named().filter((name) => serves(this.world, this.machine(name))),
      nodes: nodes
        .filter((node) => !isOfGroup(node))
        .map(({ metadata }) => metadata.name)
        .sort(),
      versions: [...new Set(named().map((name) => this.machine(name).running.kubelet?.kubernetes))],
      cordoned: nodes.filter(isCordonedByUs),
      plan: await this.plan().then(({ steps, later }) => [
        ...steps.map(({ id, summary }) => `${id} ${summary}`),
        ...later,
      ]),
    }).toEqual({
      state: [kubernetes.version, undefined, undefined, machines.length],
      members: named("etcd").length > 0 ? named("etcd") : named("control-plane"),
      serving: named("control-plane"),
      nodes: named(),
      versions: [kubernetes.version],
      cordoned: [],
      plan: [],
    });
  }

  /**
   * Runs `first`, keeping the world and the state folder as they are before, within and after each step: what a kill
   * there would leave. Then returns to each different one in turn, and runs `next`. Gives how many there were.
   * `only` picks them by their labels, and of those every `stride`th is tried.
   */
  async killEverywhere(
    first: () => Promise<unknown>,
    next: () => Promise<unknown>,
    only = /./,
    stride = 1,
  ): Promise<number> {
    const kept = new Map<string, string>();
    this.#kept = kept;
    this.#only = only;
    await first();
    this.#kept = undefined;
    for (const [snapshot, label] of [...kept].filter((_, index) => index % stride === Math.floor(stride / 2))) {
      const [world, state, record] = JSON.parse(snapshot);
      [stage.world, this.state] = [world, state];
      write(this.#recordFile, record);
      await next().catch((cause: unknown) => {
        throw new Error(`the run after a kill failed. The kill came at: ${label}`, { cause });
      });
    }
    return kept.size;
  }

  #reached(label: string): void {
    this.moments.push(label);
    storeSecrets(this.world);
    const harm = harmIn(this.world, this.loaded.cluster.rollout.maxUnavailable);
    if (harm) throw new Error(`${harm}, at: ${label}`);
    const snapshot =
      this.#kept && this.#only.test(label) && JSON.stringify([this.world, this.state, read(this.#recordFile)]);
    if (snapshot && !this.#kept?.has(snapshot)) this.#kept?.set(snapshot, label);
  }
}
