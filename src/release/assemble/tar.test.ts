import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/harness/trust.ts";
import { type Entry, extentsOf, readExtent, writeTar, writeTree } from "./tar.ts";

const ENTRIES: readonly Entry[] = [
  { path: "usr/bin/tool", content: "x", mode: 0o755 },
  { path: "bin/sh", linkTo: "busybox" },
  { path: "tmp", directory: true, mode: 0o1777 },
];

test("a tree has the same bytes in any order, with parents, modes and links as tar reads them", async () => {
  const [first, second] = [join(scratchFolder(), "a.tar"), join(scratchFolder(), "b.tar")];
  await Promise.all([writeTree(first, ENTRIES), writeTree(second, ENTRIES.toReversed())]);
  expect(readFileSync(first).equals(readFileSync(second))).toBe(true);
  const lines = execFileSync("tar", ["-tvf", first], { encoding: "utf8" }).trim().split("\n");
  expect(lines.map((line) => line.replace(/ .*19(?:69|70)(?:\S* \d\d:\d\d)?/, ""))).toEqual([
    "drwxr-xr-x bin/",
    "lrwxrwxrwx bin/sh -> busybox",
    "drwxrwxrwt tmp/",
    "drwxr-xr-x usr/",
    "drwxr-xr-x usr/bin/",
    "-rwxr-xr-x usr/bin/tool",
  ]);
});

test("every member is found again by its extent", async () => {
  const path = join(scratchFolder(), "a.tar");
  const sizes = fc.array(fc.oneof(fc.constantFrom(0, 511, 512, 513), fc.nat(3000)), { maxLength: 5 });
  const property = fc.asyncProperty(sizes, async (list) => {
    const members = list.map((size, index) => ({ path: `blobs/${index}`, content: Buffer.alloc(size, index + 1) }));
    await writeTar(path, members);
    const found = [...(await extentsOf(path))].map(async ([name, extent]) => ({
      path: name,
      content: await buffer(readExtent(path, extent)),
    }));
    expect(await Promise.all(found)).toEqual(members);
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

test("a source that is missing, or a destination that cannot be written, fails the archive", async () => {
  const folder = scratchFolder();
  await expect(writeTar(join(folder, "a.tar"), [{ path: "x", file: join(folder, "none") }])).rejects.toThrow(/ENOENT/);
  await expect(writeTar(folder, [{ path: "x", content: Buffer.alloc(1 << 20) }])).rejects.toThrow(/EISDIR/);
});
