import fc from "fast-check";
import { expect, test } from "vitest";
import { operated, payloadOf } from "../../../test/harness/operator-fixtures.ts";
import { controller, worker } from "../../../test/harness/render.ts";
import { BootkeelError } from "../../base/errors.ts";
import { digestOf, peerURLOf } from "../../engine/desired.ts";
import { BLANK_FACTS, type MachineFacts, type Observed } from "../../engine/observed.ts";
import { INVENTORY_KEY } from "../../engine/planner/objects.ts";
import type { Step } from "../../engine/step.ts";
import type { Node } from "../../kube/types.ts";
import { PATHS } from "../../render/paths.ts";
import { planUpdate } from "./plan.ts";

const machines = [...[1, 2, 3].map(controller), ...[1, 2, 3].map(worker)];
const held = (await operated({ machines, rollout: { maxUnavailable: 2 } })).held();
const [from, to] = [held.render(held.installed), held.render(await payloadOf("1.34.3"))];
const NAMES = from.configs.map(({ machine }) => machine.name);
const CONTROLLERS = NAMES.slice(0, 3);

type Change = (facts: MachineFacts) => MachineFacts | undefined;

function observed(changes: Record<string, Change> = {}, updated: readonly string[] = []): Observed {
  const found = NAMES.map((name, index) => {
    const { release, configs } = updated.includes(name) ? to : from;
    const components = configs[index]?.components ?? [];
    const files = components.flatMap((each) => each.files);
    const facts = (changes[name] ?? ((same) => same))({
      ...BLANK_FACTS,
      record: { version: 1, clusterId: "id", cluster: "test", machine: name },
      files: Object.fromEntries(
        files.map((file) => [file.path, { sha256: digestOf(file), mode: file.mode, secret: false }]),
      ),
      running: Object.fromEntries(components.map((each) => [each.name, each.revision])),
      programs: components.flatMap(({ programs }) => programs.map((each) => release.programs[each].directory)),
      images: [
        "addon/image:1",
        ...components.flatMap(({ images }) => images.map((each) => release.images[each].storeName)),
      ],
      hasEtcdData: true,
    });
    const conditions = [{ type: "Ready", status: "True" }];
    const node = { metadata: { name }, status: { conditions, nodeInfo: { kubeletVersion: `v${release.kubernetes}` } } };
    const error = new BootkeelError("node.no-answer", "its node controller does not answer");
    return {
      name,
      node: node as unknown as Node,
      machine: facts ? { reachable: true, facts } : { reachable: false, error },
    };
  });
  const differs = { missing: false, drift: false, lines: [] };
  const differing = Object.fromEntries(
    [INVENTORY_KEY, "ClusterRoleBinding bootkeel:admin", "DaemonSet kube-system/kube-proxy"].map((key) => [
      key,
      differs,
    ]),
  );
  return {
    machines: Object.fromEntries(found.map(({ name, machine }) => [name, machine])) as Observed["machines"],
    members: from.configs
      .slice(0, 3)
      .map(({ machine }) => ({ name: machine.name, peerURL: peerURLOf(machine), learner: false, started: true })),
    api: {
      differing,
      orphaned: [],
      nodes: found.map(({ node }) => node),
      settled: true,
      serving: CONTROLLERS,
      version: "1.33.4",
    },
  };
}

function comesAfter(steps: readonly Step[], later: Step, earlier: Step): boolean {
  const before = new Set(later.after);
  for (const step of steps.toReversed()) if (before.has(step.id)) for (const id of step.after) before.add(id);
  return before.has(earlier.id);
}

test("from wherever a leader left it, controllers go singly, and kubelets only after every API server", () => {
  fc.assert(
    fc.property(fc.subarray(NAMES), (updated) => {
      const steps = planUpdate(from, to, observed({}, updated));
      const named = (prefix: string) => steps.filter(({ id }) => id.startsWith(prefix));
      expect(named("roll-node:").map(({ machine }) => machine)).toEqual(
        NAMES.filter((name) => !updated.includes(name)),
      );
      const onControllers = steps.filter(({ disrupts, machine = "" }) => disrupts && CONTROLLERS.includes(machine));
      for (const [index, step] of onControllers.slice(1).entries()) {
        expect(comesAfter(steps, step, onControllers[index] as Step)).toBe(true);
      }
      for (const node of named("roll-node:")) {
        for (const api of named("roll-api:")) expect(comesAfter(steps, node, api)).toBe(true);
        expect(comesAfter(steps, node, named(`drain:${node.machine}`)[0] as Step)).toBe(true);
      }
    }),
    { seed: 9, numRuns: 25 },
  );
});

test("it touches neither the inventory, nor the administrator's binding, nor addons' images", () => {
  const text = JSON.stringify(planUpdate(from, to, observed()));
  expect(text).toContain("DaemonSet kube-system/kube-proxy");
  expect(text).not.toMatch(/bootkeel-inventory|bootkeel:admin|addon\/image/);
});

test.each([PATHS.kubeletConfig, "/etc/added-by-apply-only"])(
  "a file that fits neither release stops it: %s",
  (path) => {
    const stray: Change = (facts) => ({
      ...facts,
      files: { ...facts.files, [path]: { sha256: "0", mode: 0o644, secret: false } },
    });
    expect(() => planUpdate(from, to, observed({ w2: stray }))).toThrow(
      expect.objectContaining({ code: "operator.needs-apply", evidence: [`w2: ${path}`] }),
    );
  },
);

test("a silent controller stops it, and a silent worker is only cordoned", () => {
  expect(() => planUpdate(from, to, observed({ c2: () => undefined }))).toThrow("an update needs c2 to answer");
  const steps = planUpdate(from, to, observed({ w2: () => undefined }));
  expect(steps.map(({ machine }) => machine)).toContain("w1");
  expect(steps.filter(({ machine }) => machine === "w2")).toMatchObject([{ action: { kind: "cordon" } }]);
});

test("it goes on to no other Node while as many as may be out have not come back from it", () => {
  const withNotReady = (...names: string[]): Observed => {
    const seen = observed({}, [...CONTROLLERS, "w1", "w2"]);
    const fail = (node: Node) => ({
      ...node,
      status: { ...node.status, conditions: [{ type: "Ready", status: "False" }] },
    });
    const nodes = seen.api?.nodes.map((node) => (names.includes(node.metadata.name) ? fail(node) : node));
    return { ...seen, api: { ...seen.api, nodes } } as Observed;
  };
  expect(planUpdate(from, to, withNotReady("w1")).map(({ id }) => id)).toContain("roll-node:w3");
  expect(() => planUpdate(from, to, withNotReady("w1", "w2"))).toThrow("waits for w1, w2 to be Ready again");
});

test("it never changes etcd's membership", () => {
  const seen = observed();
  expect(() => planUpdate(from, to, { ...seen, members: seen.members?.slice(0, 2) })).toThrow(
    "needs more than an update",
  );
});
