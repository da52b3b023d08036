import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { advanceReboots } from "../../src/agent/reboots.ts";
import { updatesPart } from "../../src/boot/ignition/updates.ts";
import { osOf } from "../../src/config/os.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { UNSCHEDULABLE_TAINT } from "../../src/kube/drain.ts";
import type { Node } from "../../src/kube/types.ts";
import { contextOf } from "../../src/render/context.ts";
import { SUBJECTS } from "../../src/render/leaves.ts";
import { osUpdateObjects, REBOOT_ANNOTATIONS } from "../../src/render/os-updates.ts";
import { KUBELET_SEED, PATHS } from "../../src/render/paths.ts";
import { BALANCER_URL } from "../../src/render/ports.ts";
import { rbac } from "../../src/render/rbac.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { textOfResource } from "../harness/boot-fixtures.ts";
import { Command, eventually } from "../harness/command.ts";
import { renderInput } from "../harness/render.ts";

const NODES = "/api/v1/nodes";
/** No controller manager runs here, so Nodes come with the taint that shows it has seen their cordon. */
const SEEN = { taints: [{ key: UNSCHEDULABLE_TAINT, effect: "NoSchedule" }] };
let api: BareApi;
let agent: KubeClient;

beforeAll(async () => {
  api = await startBareApi({ "enable-admission-plugins": "NodeRestriction" });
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
    await api.admin.apply({ apiVersion: "v1", kind: "Node", metadata: { name, annotations }, spec: SEEN });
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

test("a node asks with its kubelet's certificate, before and after that is rotated, and hears when it may reboot", async () => {
  for (const name of ["a", "idle"]) await api.admin.delete(`${NODES}/${name}`);
  await round();
  await api.admin.apply({ apiVersion: "v1", kind: "Node", metadata: { name: "own" }, spec: SEEN });
  await report("own", readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim(), true);
  const put = (path: string, text: string): void => {
    mkdirSync(dirname(api.directory + path), { recursive: true });
    writeFileSync(api.directory + path, text);
  };
  const { cert, key } = (await api.identity("system:node:own", "system:nodes")).pair;
  put(KUBELET_SEED.cert, cert);
  put(KUBELET_SEED.key, key.reveal());
  put(PATHS.ca, readFileSync(api.caPath, "utf8"));
  put(`${PATHS.units}/kubelet.service`, "  --hostname-override=own \\\n");
  const script = textOfResource(updatesPart(osOf({ os: { updates: "rolling" } })).config.storage?.files?.[0]?.contents)
    .replace(/\/(?:etc|var)\//g, `${api.directory}$&`)
    .replace(BALANCER_URL, `https://127.0.0.1:${api.port}`);
  const request = "POST /v1/pre-reboot HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}";
  const ask = (...args: string[]) => new Command(["sh", "-c", script, "script", ...args], { stdin: request }).result;

  expect((await ask()).code).toBe(1);
  expect((await ask("fleetlock")).stdout).toMatch(/^HTTP\/1.1 423 /);
  expect(await round()).toEqual({ cordoned: ["own"], granted: ["own"] });
  expect((await ask()).code).toBe(0);
  rmSync(api.directory + KUBELET_SEED.key);
  put(`${PATHS.kubelet}/pki/kubelet-client-current.pem`, `${cert}\n${key.reveal()}`);
  expect((await ask("fleetlock")).stdout).toMatch(/^HTTP\/1.1 200 /);
});
