import { expect, test } from "vitest";
import type { KubeObject } from "../../kube/objects.ts";
import { combined, type Draft, fitted } from "./combine.ts";
import { part } from "./parts.ts";
import { CONCEALED, type ResolvedAddon } from "./resolved.ts";

function resolve(addons: Record<string, Partial<Draft>>, system: KubeObject[] = []): ResolvedAddon[] {
  const drafts = Object.entries(addons).map(([name, rest]) => ({
    name,
    where: "f",
    secret: false,
    objects: [],
    ...rest,
  }));
  return combined(
    drafts.map((draft) => fitted(draft, drafts)),
    system,
  );
}

const map = (value: string): KubeObject => part("v1", "ConfigMap", "m", { data: { value } });

test("only objects of namespaced kinds are given the addon's namespace", () => {
  const spec = { group: "a.test", scope: "Cluster", names: { kind: "Wide" } };
  const objects = [
    map("a"),
    part("rbac.authorization.k8s.io/v1", "ClusterRole", "r", {}, { namespace: "stray" }),
    part("apiextensions.k8s.io/v1", "CustomResourceDefinition", "wides.a.test", { spec }),
    part("a.test/v1", "Wide", "w"),
    part("a.test/v1", "Node", "n"),
  ];
  const placed = resolve({ a: { namespace: "own", objects } })[0]?.objects.map(({ object }) => object);
  expect(
    placed?.filter(({ metadata }) => metadata.namespace).map(({ kind, metadata }) => `${kind} ${metadata.namespace}`),
  ).toEqual(["ConfigMap own", "Node own"]);
});

test("addons that share a namespace agree on the most lenient level", () => {
  const addons = resolve({
    a: { namespace: "n", podSecurity: "restricted" },
    b: { namespace: "n", podSecurity: "baseline" },
  });
  expect(addons.map(({ objects }) => objects[0]?.object.metadata.labels)).toEqual(
    Array(2).fill({ "pod-security.kubernetes.io/enforce": "baseline" }),
  );
});

test("two definitions of one object are refused, Bootkeel's own among them", () => {
  expect(() => resolve({ a: { objects: [map("1")] }, b: { objects: [map("2")] } })).toThrow(
    "which the addon a defines",
  );
  const system = [part("v1", "ConfigMap", "m", {}, { namespace: "kube-system" })];
  expect(() => resolve({ a: { namespace: "kube-system", objects: [map("1")] } }, system)).toThrow("Bootkeel itself");
});

test("a patch that matches nothing is refused", () => {
  expect(() => resolve({ a: { objects: [map("1")], patches: [{ kind: "ConfigMap", name: "x", patch: {} }] } })).toThrow(
    "it has no ConfigMap x",
  );
});

test("what a chart makes up is no part of the revision, unless it is a name, which is refused", () => {
  const revision = (first: string, second: string) =>
    resolve({ a: { objects: [map(first)], again: [map(second)] } })[0]?.revision;
  expect(revision("1", "2")).toBe(revision("3", "4"));
  expect(revision("1", "1")).not.toBe(revision("2", "2"));
  expect(() => resolve({ a: { objects: [map("1")], again: [part("v1", "ConfigMap", "other")] } })).toThrow(
    "differently",
  );
});

test("the revision tells nothing of a concealed secret, while a chart's own Secret still runs its hooks", () => {
  const revision = (password: string) =>
    resolve({ a: { objects: [part("v1", "Secret", "s", { stringData: { password } })] } })[0]?.revision;
  expect(revision(`${CONCEALED}1`)).toBe(revision(`${CONCEALED}2`));
  expect(revision("1")).not.toBe(revision("2"));
});
