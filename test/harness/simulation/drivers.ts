import { machineLabel } from "../../../src/config/machine.ts";
import { execute } from "../../../src/engine/actions/index.ts";
import reset from "../../../src/engine/machine/reset.sh?raw";
import type { EtcdClient } from "../../../src/etcd/client.ts";
import type { Host } from "../../../src/host/host.ts";
import type { Drivers } from "../../../src/operations/session/types.ts";
import { openReleases } from "../../../src/release/open.ts";
import { SimulatedApi } from "./api.ts";
import { simulatedTofu } from "./cloud.ts";
import { SimulatedEtcd } from "./etcd.ts";
import { gatherFacts, resetMachine, saveBackup, simulate } from "./machines.ts";
import { machineAt, stage, Tunnel } from "./stage.ts";

/**
 * Replaces what would reach a machine or the network, and nothing more: the operations, the state folder, the PKI,
 * render, the planner, the runner and the gates are the real ones.
 */
export function simulatedDrivers(stateDirectory: string): Drivers {
  return {
    connect: (machine) => simulatedHost(machineLabel(machine)),
    api: (endpoint) => new SimulatedApi(endpoint),
    etcd: (connection) => new SimulatedEtcd(connection) as unknown as EtcdClient,
    gatherFacts,
    tofu: simulatedTofu,
    preflight: async () => ({ linkMtu: 1500 }),
    examine: async () => ({ findings: [] }),
    async openReleases(options) {
      const releases = await openReleases(options);
      return { ...releases, resolve: async (version) => releases.describe(version) };
    },
    async execute(run, step, task) {
      stage.moment(`before ${step.id}`);
      const backUp = async (): Promise<string> => saveBackup(run.desired, stateDirectory);
      if (!(await simulate({ ...run, step, task }))) await execute({ ...run, backUp }, step, task);
      const { cloud } = stage.world;
      if (step.action.kind === "drain") cloud.drained = [...new Set([...cloud.drained, String(step.machine)])];
      if (step.action.kind === "uncordon") cloud.drained = cloud.drained.filter((name) => name !== step.machine);
      stage.moment(`after ${step.id}`);
    },
  };
}

/** Runs no script, but knows a few. The lock's is answered as by a controller that nobody else has locked. */
function simulatedHost(label: string): Host {
  const answer = (script: string): string => {
    const machine = machineAt(label);
    if (script.includes(reset)) resetMachine(machine);
    if (script.includes("marked 'etcd:.*'") && machine.running.kubelet)
      return machine.running.etcd ? "pid 1" : "exits 1";
    return script.includes("echo taken") ? "taken" : "";
  };
  return {
    label,
    run: async (script) => ({ code: 0, stdout: answer(script), stderr: "" }),
    dial: async () => Object.assign(new Tunnel(), { label }),
    interactive: async () => 1,
    close: async () => {},
  };
}
