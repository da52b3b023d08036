import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { scratchFolder } from "../../test/harness/trust.ts";
import { sha256 } from "../base/digest.ts";
import { quietTask } from "../base/events.ts";
import { cachedAnswer, cachedBlob, cachePath, inScratch } from "./cache.ts";

const { signal } = quietTask;
const build = vi.fn((path: string) => writeFile(path, "content"));

beforeEach(() => {
  build.mockClear();
  vi.stubEnv("XDG_CACHE_HOME", scratchFolder());
});

function holdLock(key: string, pid: number): void {
  mkdirSync(cachePath("locks"), { recursive: true });
  writeFileSync(cachePath("locks", sha256(key)), `${pid} ${hostname()}`);
}

test("callers that ask at once build once", async () => {
  const blobs = await Promise.all(Array.from({ length: 12 }, () => cachedBlob("key", signal, build)));
  expect(build).toHaveBeenCalledOnce();
  for (const blob of blobs)
    expect(blob).toEqual({ path: cachePath("blobs", sha256("content")), sha256: sha256("content"), size: 7 });
});

test("a failed build leaves nothing, and the next one runs", async () => {
  const failing = async (path: string): Promise<void> => {
    await writeFile(path, "half");
    throw new Error("broke");
  };
  await expect(cachedBlob("key", signal, failing)).rejects.toThrow("broke");
  expect([...readdirSync(cachePath("scratch")), ...readdirSync(cachePath("locks"))]).toEqual([]);
  expect(readFileSync((await cachedBlob("key", signal, build)).path, "utf8")).toBe("content");
});

test("what a killed run left is swept in time, but not a folder that tar has just given an old date", async () => {
  mkdirSync(cachePath("scratch", "unpacking"), { recursive: true });
  utimesSync(cachePath("scratch", "unpacking"), 0, 0);
  await cachedBlob("first", signal, build);
  expect(readdirSync(cachePath("scratch"))).toEqual(["unpacking"]);

  vi.setSystemTime(Date.now() + 30 * 86_400_000);
  onTestFinished(() => void vi.useRealTimers());
  await inScratch(async () => {});
  expect(readdirSync(cachePath("scratch"))).toEqual([]);
});

test("a blob that was cut short is built again", async () => {
  truncateSync((await cachedBlob("key", signal, build)).path, 3);
  expect(readFileSync((await cachedBlob("key", signal, build)).path, "utf8")).toBe("content");
});

test("a living process's build is waited for, and a dead one's is taken over", async () => {
  holdLock("key", process.ppid);
  await expect(cachedBlob("key", AbortSignal.timeout(200), build)).rejects.toThrow(/abort/);
  expect(build).not.toHaveBeenCalled();
  holdLock("key", spawnSync("true").pid);
  expect(await cachedBlob("key", signal, build)).toMatchObject({ size: 7 });
});

test("an answer is reused until it is too old", async () => {
  expect(await cachedAnswer("question", 60_000, signal, async () => 1)).toBe(1);
  expect(await cachedAnswer("question", 60_000, signal, async () => 2)).toBe(1);
  expect(await cachedAnswer("question", 0, signal, async () => 3)).toBe(3);
});

test("a cache that cannot be written says where it is and how to move it", async () => {
  const file = join(scratchFolder(), "file");
  writeFileSync(file, "");
  vi.stubEnv("XDG_CACHE_HOME", file);
  await expect(cachedBlob("key", signal, build)).rejects.toMatchObject({ code: "release.cache-unwritable" });
});
