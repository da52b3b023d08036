import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratchFolder } from "../../../test/harness/trust.ts";
import type { Machine } from "../../config/machine.ts";
import type { Host } from "../../host/host.ts";
import type { Platform } from "../../platforms/platform.ts";
import { RUN_DIRECTORY } from "../machine/install-manifest.ts";
import { Connections } from "../run/connections.ts";
import { ClusterLock, pollOverHosts } from "./lock.ts";
import { type LockHolder, type LockRecord, parseLockRecord } from "./record.ts";
import { breakLockScript, extendOperatorLockScript, OPERATOR_COMMAND } from "./scripts.ts";

const MACHINES = ["c1", "c2", "c3"].map((name) => ({ name, address: name }) as Machine);

/** Three controllers, each a folder in which the lock's own scripts are run. */
class Controllers {
  readonly down = new Set<string>();
  readonly #root = scratchFolder();
  readonly #access = new Connections({
    connect: ({ name }) => ({ run: (script) => this.run(name, script) }) as Host,
  } as Platform);

  async run(name: string, script: string): ReturnType<Host["run"]> {
    if (this.down.has(name)) throw new Error("down");
    const input = script.replaceAll(RUN_DIRECTORY, join(this.#root, name));
    const { status, stdout, stderr } = spawnSync("sh", { input, encoding: "utf8" });
    return { code: status ?? 1, stdout, stderr };
  }

  async take(command: string): Promise<ClusterLock> {
    return (await ClusterLock.take(pollOverHosts(this.#access), MACHINES, { command, absent: [] })).lock;
  }

  record(name: string): LockRecord {
    return parseLockRecord(readFileSync(join(this.#root, name, "lock"), "utf8"), Date.now() / 1000) as LockRecord;
  }

  rewrite(secondsLeft: number, change: Partial<LockHolder>): void {
    for (const { name } of MACHINES) {
      const holder = JSON.stringify({ ...this.record(name).holder, ...change });
      writeFileSync(join(this.#root, name, "lock"), `other ${Math.round(Date.now() / 1000) + secondsLeft} ${holder}\n`);
    }
  }
}

describe.runIf(process.platform === "linux")("the lock", () => {
  test("tells a second operator who holds it, until it is released", async () => {
    const controllers = new Controllers();
    const first = await controllers.take("it's $HOME");
    await expect(controllers.take("apply")).rejects.toThrow(`(\`it's $HOME\`, process ${process.pid}`);
    await first.confirm();
    await first.release();
    await (await controllers.take("apply")).release();
  });

  test("is released on nodes that missed its last renewal", async () => {
    const controllers = new Controllers();
    const first = await controllers.take("apply");
    for (const { name } of MACHINES) controllers.down.add(name);
    await expect(first.confirm()).rejects.toMatchObject({ code: "lock.no-majority" });
    controllers.down.clear();
    await first.release();
    expect(MACHINES.filter(({ name }) => controllers.record(name).secondsLeft > 0)).toEqual([]);
  });

  test("needs a majority, and a failed attempt leaves nothing held", async () => {
    const controllers = new Controllers();
    controllers.down.add("c3");
    await (await controllers.take("apply")).release();
    controllers.down.add("c2");
    await expect(controllers.take("apply")).rejects.toMatchObject({ code: "lock.no-majority" });
    expect(controllers.record("c1").secondsLeft).toBeLessThan(0);
  });

  test("of a dead run is taken over at once on the same computer, and once it expires on another", async () => {
    const controllers = new Controllers();
    await (await controllers.take("apply")).release();
    controllers.rewrite(60, { pid: spawnSync("true").pid });
    await (await controllers.take("apply")).release();
    controllers.rewrite(60, { pid: spawnSync("true").pid, processSpace: "elsewhere" });
    await expect(controllers.take("apply")).rejects.toMatchObject({ code: "lock.held" });
    controllers.rewrite(-5, {});
    await (await controllers.take("apply")).release();
  });

  test("of the release operator is extended by a controller at work, but no other's, and none that has ended", async () => {
    const controllers = new Controllers();
    await controllers.run("c1", extendOperatorLockScript());
    await (await controllers.take("apply")).release();
    const after = async (secondsLeft: number, command: string): Promise<number> => {
      controllers.rewrite(secondsLeft, { command });
      expect(await controllers.run("c1", extendOperatorLockScript())).toMatchObject({ code: 0 });
      return controllers.record("c1").secondsLeft;
    };
    expect(await after(30, OPERATOR_COMMAND)).toBeGreaterThan(60);
    expect(await after(30, "apply")).toBeLessThan(60);
    expect(await after(-5, OPERATOR_COMMAND)).toBeLessThan(0);
  });

  test("once broken stays lost to its holder, and breaking it again spares the next", async () => {
    const controllers = new Controllers();
    const first = await controllers.take("apply");
    const script = breakLockScript(controllers.record("c1"));
    const breakAll = (): Promise<unknown> => Promise.all(MACHINES.map(({ name }) => controllers.run(name, script)));
    await breakAll();
    await expect(first.confirm()).rejects.toMatchObject({ code: "lock.lost" });
    const second = await controllers.take("apply");
    await breakAll();
    await first.release();
    await second.confirm();
    await second.release();
  });
});
