import fc from "fast-check";
import { expect, test } from "vitest";
import { controller, renderInput } from "../../../test/harness/render.ts";
import { newNode } from "../../kube/node-shape.ts";
import type { Node } from "../../kube/types.ts";
import { inventoryOf, renderMachines, renderManifests } from "../../render/index.ts";
import { HOSTABLE, HOSTED_LABEL, staticPaths } from "../../render/self-hosting/names.ts";
import { planRestore } from "../backup/restore-planner.ts";
import { type Desired, digestOf, peerURLOf } from "../desired.ts";
import { BLANK_FACTS, type Observed, type ObservedMachine } from "../observed.ts";
import { planSteps } from "../planner/index.ts";
import type { Step } from "../step.ts";
import { withPivot } from "./planner.ts";

/** How a controller is found. `down` is hosted, with an API server that does not serve. */
type Found = "static" | "hosted" | "checkpoint" | "overlapping" | "down";

async function desiredFor(mode: string, more: object = {}): Promise<Desired> {
  const input = await renderInput({ controlPlane: { mode }, machines: [1, 2, 3].map(controller), ...more });
  return {
    ...input,
    clusterId: "id",
    configs: renderMachines(input),
    objects: renderManifests(input).flatMap(({ objects }) => objects),
    inventory: inventoryOf(input),
    leaving: [],
    reissued: {},
    installed: input.release.kubernetes,
    stateCopyDigest: "copy",
  };
}

const [selfHosted, fixed, flagged] = await Promise.all([
  desiredFor("selfHosted"),
  desiredFor("static"),
  desiredFor("selfHosted", { components: { scheduler: { flags: { v: "3" } } } }),
]);

function machineOf({ release, configs }: Desired, index: number, found: Found): ObservedMachine {
  const components = configs[index]?.components ?? [];
  const parks = found !== "static" && found !== "overlapping";
  const moved = new Map(parks ? HOSTABLE.map((name) => [staticPaths(name).manifest, staticPaths(name).parked]) : []);
  const files = components
    .flatMap((component) => component.files)
    .map((file) => [moved.get(file.path) ?? file.path, { sha256: digestOf(file), mode: file.mode, secret: false }]);
  const standIns = parks ? HOSTABLE.map((name) => [name, found === "checkpoint" ? found : "hosted"]) : [];
  const facts = {
    ...BLANK_FACTS,
    record: { version: 1, clusterId: "id", cluster: "test", machine: `c${index + 1}` } as const,
    files: Object.fromEntries(files),
    running: Object.fromEntries([...components.map(({ name, revision }) => [name, revision]), ...standIns]),
    programs: components.flatMap(({ programs }) => programs.map((name) => release.programs[name].directory)),
    images: components.flatMap(({ images }) => images.map((name) => release.images[name].storeName)),
    hasEtcdData: true,
    stateCopyDigest: "copy",
  };
  return { reachable: true, facts };
}

function plan(before: Desired, found: readonly Found[], desired: Desired, differing = {}): readonly Step[] {
  const machines = before.configs.map(({ machine }) => machine);
  const nodes = before.inventory.machines.map((entry, index): Node => {
    const labels = { ...entry.labels, ...(found[index] !== "static" && { [HOSTED_LABEL]: "true" }) };
    const node = newNode(entry) as unknown as Node;
    return {
      ...node,
      metadata: { ...node.metadata, labels },
      status: { conditions: [{ type: "Ready", status: "True" }] },
    };
  });
  const serving = machines.filter((_, index) => found[index] !== "down").map(({ name }) => name);
  const observed: Observed = {
    machines: Object.fromEntries(found.map((each, index) => [`c${index + 1}`, machineOf(before, index, each)])),
    members: machines.map((each) => ({ name: each.name, peerURL: peerURLOf(each), learner: false, started: true })),
    api: serving.length > 0 ? { differing, orphaned: [], nodes, settled: true, serving, version: "1.34.3" } : undefined,
  };
  return withPivot(desired, observed, planSteps(desired, observed), { pivots: true }).steps;
}

const all = (found: Found): Found[] => [found, found, found];
const on = (steps: readonly Step[], kind: string): (string | undefined)[] =>
  steps.filter(({ action }) => action.kind === kind).map(({ machine }) => machine);

test("a cluster that matches its file has nothing to do, in either mode", () => {
  expect(plan(selfHosted, all("hosted"), selfHosted)).toEqual([]);
  expect(plan(fixed, all("static"), fixed)).toEqual([]);
});

test("the DaemonSets are the same whichever controllers there are", async () => {
  const daemonSets = ({ objects }: Desired): unknown => objects.filter(({ kind }) => kind === "DaemonSet");
  expect(daemonSets(await desiredFor("selfHosted", { machines: [controller(3)] }))).toEqual(daemonSets(selfHosted));
});

test("a change to something else leaves the self-hosted pods alone", async () => {
  const changed = await desiredFor("selfHosted", { machineDefaults: { kubelet: { flags: { v: "3" } } } });
  const steps = plan(selfHosted, all("hosted"), changed);
  expect([on(steps, "roll"), on(steps, "unhost"), on(steps, "host")]).toEqual([["c1", "c2", "c3"], [], []]);
});

test("a DaemonSet that was edited is put back while the static pods serve", () => {
  const differing = { "DaemonSet kube-system/kube-scheduler": { missing: false, drift: true, lines: [] } };
  const kinds = plan(selfHosted, all("hosted"), selfHosted, differing).map(({ action }) => action.kind);
  expect([...new Set(kinds)]).toEqual(["unhost", "applyObjects", "awaitCluster", "host", "awaitHosted", "park"]);
});

test("going back to static pods removes the checkpoints", () => {
  const steps = plan(selfHosted, all("hosted"), fixed);
  expect([on(steps, "dropCheckpoints"), on(steps, "host")]).toEqual([["c1", "c2", "c3"], []]);
});

test("a controller that leaves is on static pods when its API server is stopped, and the others are left alone", async () => {
  const two = await desiredFor("selfHosted", { machines: [1, 2].map(controller) });
  const leaving = selfHosted.configs.slice(2).map(({ machine }) => machine);
  const steps = plan(selfHosted, all("hosted"), { ...two, leaving });
  expect([on(steps, "unhost"), on(steps, "host")]).toEqual([["c3"], []]);
  expect(steps.find(({ id }) => id === "stop-serving:c3")?.after).toContain("unhost:c3");
});

test("a restore stops no self-hosted pod until every member has the snapshot, and does not pivot", () => {
  const machines = Object.fromEntries([0, 1, 2].map((n) => [`c${n + 1}`, machineOf(selfHosted, n, "hosted")]));
  const observed = { machines };
  const restore = { snapshot: { path: "etcd.db", sha256: "", size: 0 }, token: "new", revision: 1 };
  const planned = planRestore(selfHosted, observed, restore);
  const { steps } = withPivot(selfHosted, observed, planned, { pivots: false });
  const after = (id: string): unknown => steps.find((step) => step.id === id)?.after;
  expect(after("unhost:c1")).toEqual(["stage:c1", "stage:c2", "stage:c3"]);
  expect(after("halt:c1")).toContain("unhost:c3");
  expect(on(steps, "host")).toEqual([]);
  // The halt removes the manifests that the unpivot has put back.
  const written = steps.find(({ id }) => id === "foundation:c1")?.differences?.map(({ subject }) => subject);
  expect(written).toContain(staticPaths("kube-apiserver").manifest);
});

test("from any state, a control plane changes only on static pods, and those end only after the new pods serve", () => {
  const found = fc.constantFrom<Found>("static", "hosted", "checkpoint", "overlapping", "down");
  const check = (states: Found[], desired: Desired): void => {
    const steps = plan(selfHosted, states, desired);
    const before = new Map<string, Set<string>>();
    for (const { id, after } of steps) {
      expect(after.filter((each) => !before.has(each))).toEqual([]);
      before.set(id, new Set(after.flatMap((each) => [each, ...(before.get(each) ?? [])])));
    }
    for (const { id, action, machine } of steps) {
      const earlier = [...(before.get(id) ?? [])];
      const state = states[Number(machine?.slice(1)) - 1];
      const changes = action.kind === "start" || action.kind === "roll" ? action.components : [];
      const restarts = changes.some(({ name }) => name.startsWith("kube-"));
      if ((restarts || action.kind === "host") && state !== "static") expect(earlier).toContain(`unhost:${machine}`);
      if (restarts) expect(earlier.filter((each) => each.startsWith("host:"))).toEqual([]);
      if (action.kind === "unhost") expect(action.gently).toBe(state !== "down");
      if (action.kind === "park")
        expect(earlier).toEqual(expect.arrayContaining(on(steps, "host").map((name) => `hosted:${name}`)));
    }
    if (desired !== fixed && states.some((state) => state !== "down")) {
      expect(on(steps, "park")).toEqual(expect.arrayContaining(on(steps, "unhost")));
    }
  };
  const property = fc.property(fc.tuple(found, found, found), fc.constantFrom(0, 1, 2), (states, index) =>
    check(states, [selfHosted, fixed, flagged][index] ?? fixed),
  );
  fc.assert(property, { seed: 9, numRuns: 150 });
});
