import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { envelope, Frame } from "./framing.ts";

const MARKER = "\x1eabc";

test("the bytes between the markers come out unchanged, however the stream is cut", () => {
  const bytes = fc
    .string({ unit: fc.constantFrom("\x1e", "a", "b", "c", "\n") })
    .filter((text) => !text.includes(MARKER));
  const cuts = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 });
  const property = fc.property(bytes, bytes, bytes, cuts, (noise, output, trailer, sizes) => {
    const stream = Buffer.from(noise + MARKER + output + MARKER + trailer);
    const frame = new Frame(MARKER);
    const parts: Buffer[] = [];
    for (let at = 0, turn = 0; at < stream.length; turn++) {
      const size = sizes[turn % sizes.length] ?? 1;
      parts.push(frame.push(stream.subarray(at, at + size)));
      at += size;
    }
    expect([Buffer.concat(parts).toString(), frame.after]).toEqual([output, trailer]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("output that cannot begin a marker is not held back", () => {
  expect(new Frame(MARKER).push(Buffer.from(`${MARKER}request`)).toString()).toBe("request");
});

test.skipIf(process.platform !== "linux")("a script that arrives in part does not run at all", () => {
  const { command, payload } = envelope("echo first\necho second", false);
  // The part that runs as root, without what gets it there.
  const inner = command.split("'")[3] ?? "";
  const outputOf = (input: Buffer): string => spawnSync("sh", ["-c", inner], { input, encoding: "utf8" }).stdout;
  expect(outputOf(payload)).toContain("first\nsecond\n");
  expect(outputOf(payload.subarray(0, -1))).not.toContain("first");
});
