import "../harness/simulation/seams.ts";
import { expect, test } from "vitest";
import { RebootCoordinator } from "../../src/agent/os-updates/coordinator.ts";
import { planText } from "../../src/cli/display/plan.ts";
import { controllersOf } from "../../src/config/machine.ts";
import { mayReboot, nodePath, REBOOT_ANNOTATIONS, wantsReboot } from "../../src/kube/drain/cordon.ts";
import { withSession } from "../../src/operations/session/open.ts";
import type { Session } from "../../src/operations/session/types.ts";
import { rebootSettings } from "../../src/render/os-updates.ts";
import { nodesOf } from "../harness/simulation/harm.ts";
import { Simulation } from "../harness/simulation/index.ts";
import { stage } from "../harness/simulation/stage.ts";

/** Starts each controller's agent afresh, and lets Nodes reboot as they get leave, until all are back in service. */
async function runAgents(cluster: Simulation, { connections, machines, loaded, task }: Session): Promise<void> {
  const controllers = controllersOf(machines);
  const agents = controllers.map((self) => ({ self, agent: new RebootCoordinator() }));
  let now = 0;
  const shared = {
    log: { info: () => {}, failure: () => {} },
    signal: task.signal,
    settings: rebootSettings({ cluster: loaded.cluster, machines }),
    plane: { connections, controllers, etcdMachines: controllers, answers: () => true },
    poll: async () => "taken",
    now: () => now,
  };
  const act = async (part: "begin" | "follow", some = agents): Promise<void> => {
    for (const { self, agent } of some) await agent[part]({ ...shared, self, client: await connections.apiAt(self) });
  };
  const isDone = (): boolean => nodesOf(cluster.world).every((node) => !wantsReboot(node) && !node.spec?.unschedulable);

  for (let round = 0; !isDone(); round++, now += 60_000) {
    expect(round).toBeLessThan(15);
    let isDriving = true;
    const driven = act("begin", agents.slice(0, 1)).finally(() => {
      isDriving = false;
    });
    const followed = (async () => {
      do await act("follow").then(() => new Promise(setImmediate));
      while (isDriving);
    })();
    await Promise.all([driven, followed]);

    const granted = nodesOf(cluster.world).filter(mayReboot);
    for (const { metadata, spec } of granted) {
      expect([metadata.name, spec?.unschedulable]).toEqual([metadata.name, true]);
      cluster.powerOff(metadata.name);
    }
    stage.moment("Nodes that have leave are down");
    for (const { metadata } of granted) cluster.powerOn(metadata.name);
    stage.moment("Nodes that had leave are up");
    await act("follow");
  }
}

test("the plan shows OS reboots, and agents that are killed at any point finish them one Node at a time", async () => {
  const cluster = await Simulation.installed("c1 c2 c3 w1", { machineDefaults: { os: { updates: "rolling" } } });
  const asking = ["c1", "c2", "w1"];
  for (const { metadata, status } of asking.map((name) => cluster.world.objects[nodePath(name)])) {
    metadata.annotations = { ...metadata.annotations, [REBOOT_ANNOTATIONS.wanted]: status.nodeInfo.bootID };
  }
  const plan = await cluster.plan();
  expect([plan.steps, plan.osReboots?.map(({ id }) => id)]).toEqual([
    [],
    asking.flatMap((name) => [`drain:${name}`, `grant:${name}`]),
  ]);
  expect(planText(plan, (_, text) => text)).toMatch(/nothing to change.*c1: let it reboot[^\n]*interrupts/s);

  const kills = await withSession(cluster.loaded, {}, { state: true }, (session) => {
    const finish = async (): Promise<void> => {
      for (const { name, up } of Object.values(cluster.world.machines)) if (!up) cluster.powerOn(name);
      await runAgents(cluster, session);
      expect(Object.values(cluster.world.machines).map(({ boots }) => boots)).toEqual([2, 2, 1, 2]);
    };
    return cluster.killEverywhere(finish, finish);
  });
  expect(kills).toBeGreaterThan(30);
  await cluster.expectConverged();
  expect((await cluster.plan()).osReboots).toBeUndefined();
});
