import { afterAll, beforeAll, expect, test } from "vitest";
import { advanceReboots } from "../../src/agent/reboots.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import type { Node } from "../../src/kube/types.ts";
import { contextOf } from "../../src/render/context.ts";
import { SUBJECTS } from "../../src/render/leaves.ts";
import { osUpdateObjects, REBOOT_ANNOTATIONS } from "../../src/render/os-updates.ts";
import { rbac } from "../../src/render/rbac.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { eventually } from "../harness/command.ts";
import { renderInput } from "../harness/render.ts";

const NODES = "/api/v1/nodes";
let api: BareApi;
let agent: KubeClient;

beforeAll(async () => {
  api = await startBareApi();
  const context = contextOf(await renderInput({ machineDefaults: { os: { updates: "rolling" } } }));
  for (const object of [...rbac(context), ...osUpdateObjects(context)]) await api.admin.apply(object);
  agent = await api.client(SUBJECTS.nodes, []);
});
afterAll(() => api?.stop());

function report(name: string, bootID: string, ready: boolean): Promise<unknown> {
  const status = { nodeInfo: { bootID }, conditions: [{ type: "Ready", status: ready ? "True" : "False" }] };
  return api.admin.mergePatch(`${NODES}/${name}/status`, { status });
}

/** Three controllers take their step at once. Gives the nodes that are then cordoned, and those that may reboot. */
async function round(): Promise<{ cordoned: string[]; granted: string[] }> {
  const context = { log: { info: () => {}, failure: () => {} }, signal: new AbortController().signal };
  await Promise.all([1, 2, 3].map(() => advanceReboots(context, agent, { drainTimeoutMs: 5000 })));
  const nodes = await api.admin.list<Node>(NODES);
  const where = (fits: (node: Node) => unknown): string[] => nodes.filter(fits).map(({ metadata }) => metadata.name);
  return {
    cordoned: where(({ spec }) => spec?.unschedulable),
    granted: where(({ metadata }) => metadata.annotations?.[REBOOT_ANNOTATIONS.granted]),
  };
}

test("nodes with an update reboot one at a time, and only while every node is Ready", async () => {
  for (const name of ["a", "b", "idle"]) {
    const annotations: Record<string, string> = name === "idle" ? {} : { [REBOOT_ANNOTATIONS.wanted]: "first" };
    await api.admin.apply({ apiVersion: "v1", kind: "Node", metadata: { name, annotations } });
    await report(name, "first", name !== "idle");
  }
  const only = (...names: string[]): object => ({ cordoned: names, granted: names });
  // The API server takes a moment to act on new roles.
  expect(await eventually(round, 20)).toEqual(only());

  await report("idle", "first", true);
  expect(await eventually(round, 20)).toEqual(only("a"));
  expect(await round()).toEqual(only("a"));
  await report("a", "second", false);
  expect(await round()).toEqual(only("a"));

  await report("a", "second", true);
  await round();
  expect(await round()).toEqual(only("b"));
  await api.admin.delete(`${NODES}/b`);
  await round();
  await api.admin.mergePatch(`${NODES}/idle`, { metadata: { annotations: { [REBOOT_ANNOTATIONS.wanted]: "first" } } });
  expect(await round()).toEqual(only("idle"));
});
