import fc from "fast-check";
import { expect, test } from "vitest";
import { sha256 } from "../../base/digest.ts";
import { checksumIn } from "./files.ts";

test("a lone digest is the file's", () => {
  expect(checksumIn(sha256("a"), "kubelet")).toBe(`sha256:${sha256("a")}`);
});

test("each file of a list gets its own digest, and a file that is not listed gets none", () => {
  const names = fc.uniqueArray(fc.stringMatching(/^runc(\.a[mr][dm]64)?(\.asc)?$/), { minLength: 1, maxLength: 5 });
  const style = fc.constantFrom("  ", " *", "  ./", "  release/");
  const property = fc.property(names, style, fc.constantFrom("\n", "\r\n"), (files, gap, end) => {
    const text = ["Hash: SHA256", "", ...files.map((file) => sha256(file) + gap + file), ""].join(end);
    for (const file of files) expect(checksumIn(text, file)).toBe(`sha256:${sha256(file)}`);
    expect(checksumIn(text, "amd64")).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});
