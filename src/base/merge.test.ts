import { expect, test } from "vitest";
import { mergeJson } from "./merge.ts";

test("mappings merge, lists replace and null deletes", () => {
  const base = { a: { keep: 1, drop: 2 }, list: [1, 2], same: true };
  expect(mergeJson(base, { a: { drop: null, add: { gone: null } }, list: [3], same: undefined })).toEqual({
    a: { keep: 1, add: {} },
    list: [3],
    same: true,
  });
  expect(base.a).toEqual({ keep: 1, drop: 2 });
});

test("a key named __proto__ is only a key", () => {
  const merged = mergeJson({}, JSON.parse('{"__proto__": {"admin": true}}'));
  expect(merged.admin).toBeUndefined();
  expect(Object.keys(merged)).toEqual(["__proto__"]);
});
