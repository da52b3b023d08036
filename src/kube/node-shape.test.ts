import fc from "fast-check";
import { expect, test } from "vitest";
import { isJsonObject, type Json } from "../base/json.ts";
import { type NodeShape, newNode, nodePatch } from "./node-shape.ts";
import type { Node } from "./types.ts";

/** RFC 7386, as the API server applies it. */
function merged(target: unknown, patch: Json | undefined): unknown {
  if (!isJsonObject(patch)) return patch === undefined ? target : patch;
  const base = isJsonObject(target) ? target : {};
  const keys = [...new Set([...Object.keys(base), ...Object.keys(patch)])].filter((key) => patch[key] !== null);
  return Object.fromEntries(keys.map((key) => [key, merged(base[key], patch[key])]));
}

const shaped = (node: Node, shape: NodeShape): Node => merged(node, nodePatch(node, shape)) as Node;

const shapes: fc.Arbitrary<NodeShape> = fc.record({
  name: fc.constant("w1"),
  labels: fc.dictionary(fc.constantFrom("a", "b", "x.test/c"), fc.constantFrom("", "1", "2")),
  taints: fc.uniqueArray(fc.constantFrom("a:NoSchedule", "a=1:NoSchedule", "a=1:NoExecute", "b=2:NoSchedule"), {
    selector: (taint) => taint.replace(/=\d/, ""),
  }),
  podRanges: fc.constant(["10.244.1.0/24"]),
});
const theirTaint = { key: "node.kubernetes.io/not-ready", effect: "NoExecute", timeAdded: "2025-01-01T00:00:00Z" };
const registered: Node = {
  metadata: { name: "w1", resourceVersion: "7", labels: { theirs: "yes" } },
  spec: { taints: [theirTaint] },
};

test("after any history a Node has the last shape, and all that others set", () => {
  fc.assert(
    fc.property(fc.array(shapes, { maxLength: 4 }), shapes, (history, last) => {
      const node = [...history, last].reduce(shaped, registered);
      expect(node.metadata.labels).toEqual({ theirs: "yes", ...last.labels });
      const [first, ...ours] = node.spec?.taints ?? [];
      expect(first).toEqual(theirTaint);
      expect(ours.map((t) => `${t.key}${t.value ? `=${t.value}` : ""}:${t.effect}`).sort()).toEqual(
        last.taints.toSorted(),
      );
      expect(nodePatch(node, last)).toBeUndefined();
    }),
    { seed: 1 },
  );
});

test("a new Node needs no patch", () => {
  fc.assert(
    fc.property(shapes, (shape) => nodePatch(newNode(shape) as Node, shape) === undefined),
    { seed: 1 },
  );
});

test("a patch is tied to the version that it was worked out from", () => {
  const patch = nodePatch(registered, { name: "w1", labels: {}, taints: ["a:NoSchedule"], podRanges: [] });
  expect(patch).toMatchObject({ metadata: { resourceVersion: "7" } });
});

test("a pod range that is already set is left alone, since the API would refuse the whole patch", () => {
  const node = { ...registered, spec: { podCIDR: "10.244.9.0/24" } };
  const shape = { name: "w1", labels: { a: "1" }, taints: [], podRanges: ["10.244.1.0/24"] };
  expect(shaped(node, shape)).toMatchObject({ metadata: { labels: { a: "1" } }, spec: { podCIDR: "10.244.9.0/24" } });
});
