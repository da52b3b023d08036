import { expect, test } from "vitest";
import type { JsonObject } from "../base/json.ts";
import type { Cluster, ComponentSettings } from "../config/cluster.ts";
import { patched } from "./patch.ts";

const POD = {
  kind: "Pod",
  containers: [
    { name: "a", args: ["1"], image: "x" },
    { name: "b", "a/b": 1 },
  ],
};

function apply(...patches: ComponentSettings["patches"]): JsonObject {
  return patched(POD, { components: { etcd: { patches } } } as Cluster, "etcd");
}

test("a mapping merges named items, replaces other lists and deletes by null", () => {
  const containers = [{ name: "c" }, { name: "a", args: ["2"], image: null }, { name: "b", $patch: "delete" }];
  expect(apply({ containers }).containers).toEqual([{ name: "a", args: ["2"] }, { name: "c" }]);
});

test("a list is a JSON Patch", () => {
  const result = apply([
    { op: "test", path: "/containers/1/a~1b", value: 1 },
    { op: "add", path: "/containers/0/args/-", value: "3" },
    { op: "add", path: "/containers/0/args/1", value: "2" },
    { op: "replace", path: "/containers/0/args/0", value: "0" },
    { op: "copy", from: "/containers/0/name", path: "/first" },
    { op: "move", from: "/containers/0/image", path: "/image" },
    { op: "remove", path: "/containers/1" },
  ]);
  expect(result).toEqual({ kind: "Pod", first: "a", image: "x", containers: [{ name: "a", args: ["0", "2", "3"] }] });
});

test.each([
  [{ op: "replace", path: "/spec/x", value: 1 }, "/spec does not exist"],
  [{ op: "remove", path: "/containers/2" }, "/containers/2 does not exist"],
  [{ op: "add", path: "/containers/9", value: 1 }, "/containers has no place 9"],
  [{ op: "add", path: "/x" }, "has no value"],
  [{ op: "test", path: "/kind", value: "Job" }, "the test of /kind fails"],
  [{ op: "append", path: "/x" }, 'op "append" is not'],
  [{ op: "remove", path: "/kind" }, "the result is no Pod"],
])("the bad operation %j is refused with its place", (operation, reason) => {
  const expected = { where: "components.etcd.patches[1]", badInput: true, message: expect.stringContaining(reason) };
  expect(() => apply({}, [operation])).toThrow(expect.objectContaining(expected));
});

test.each([
  [{ metadata: { name: "mine" } }, "metadata.name must stay etcd"],
  [{ metadata: null }, "metadata.name must stay etcd"],
  [[{ op: "replace", path: "/metadata/namespace", value: "default" }], "metadata.namespace must stay kube-system"],
])("the patch %j, after which the component would not be found, is refused", (patch, reason) => {
  const pod = { ...POD, metadata: { name: "etcd", namespace: "kube-system" } };
  const patches = [{ metadata: { labels: { team: "a" } } }, patch];
  const expected = { where: "components.etcd.patches[1]", badInput: true, message: expect.stringContaining(reason) };
  expect(() => patched(pod, { components: { etcd: { patches } } } as Cluster, "etcd")).toThrow(
    expect.objectContaining(expected),
  );
});
