import { expect, test } from "vitest";
import { documentsIn, objectsOf } from "./documents.ts";

test("YAML is read as Kubernetes reads it", () => {
  const text =
    "a: &a {mode: 0644, flag: yes, day: 2024-01-01, dot: ., time: 1:30}\nb: {<<: *a, flag: 'on'}\n---\n# empty\n";
  const a = { mode: 420, flag: true, day: "2024-01-01", dot: ".", time: "1:30" };
  expect(documentsIn(text, "f")).toEqual([{ a, b: { ...a, flag: "on" } }]);
});

test("a syntax error gives its line, and quotes none of the text", () => {
  expect(() => documentsIn("a: b\npassword: hunter2: x\n", "f")).toThrow(
    expect.objectContaining({ where: "f:2", message: expect.not.stringContaining("hunter2") }),
  );
});

test("lists are opened, and a document that is no object is refused by its place", () => {
  const object = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" } };
  expect(objectsOf([{ kind: "List", items: [object] }], "f")).toEqual([object]);
  expect(() => objectsOf([object, { ...object, metadata: {} }], "f")).toThrow("object 2 has no usable metadata.name");
  expect(() => objectsOf(["<html>"], "f")).toThrow("object 1 has no usable apiVersion");
});
