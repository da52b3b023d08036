import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { repositoryFile } from "../../test/harness/scratch.ts";
import { loadCluster } from "../config/load.ts";
import { readLock } from "./lock.ts";

test("a lock file in format 1 still opens, with every pin", async () => {
  const lock = await readLock(await loadCluster([repositoryFile("test/fixtures/state-v1/cluster.yaml")]), true);
  expect(lock.get("versions", "packages/1.34")).toBe("1.34.3");
  expect(lock.text()).toBe(readFileSync(repositoryFile("test/fixtures/state-v1/fixture.lock"), "utf8"));
});
