import { spawn } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { sha256 } from "../../src/base/digest.ts";
import { type ProgressEvent, quietTask } from "../../src/base/events.ts";
import type { Machine } from "../../src/config/machine.ts";
import { MACHINE_HOME } from "../../src/engine/machine/install-manifest.ts";
import type { Step } from "../../src/engine/step.ts";
import { deliver, staging, verified } from "../../src/engine/transfer/delivery.ts";
import { Sharing } from "../../src/engine/transfer/sharing.ts";
import type { Host } from "../../src/host/host.ts";
import { runSession } from "../../src/host/session.ts";
import { PORTS } from "../../src/render/ports.ts";
import { folderHost } from "../harness/folder-host.ts";
import { scratchFolder } from "../harness/trust.ts";

const CONTENT = Buffer.concat([randomBytes(200_000), Buffer.alloc(800_000)]);
const STEP = { id: "programs", action: { kind: "installPrograms" } } as Step;

/** Machines that are scratch folders with loopback addresses. `tamper` may change each script that one is given. */
function machinesWith(tamper = (_name: string, script: string): string => script, steps = [STEP]) {
  const folder = scratchFolder();
  const subnet = `127.${randomInt(1, 255)}.${randomInt(255)}`;
  const blob = { path: join(folder, "archive"), sha256: sha256(CONTENT), size: CONTENT.length };
  writeFileSync(blob.path, CONTENT);
  const uploads: string[] = [];
  const events: ProgressEvent[] = [];
  const addressOf = (name: string): string => `${subnet}.${name.slice(1)}`;
  const homeOf = (name: string): string => join(folder, name, MACHINE_HOME);

  const connectTo = ({ name }: { name: string }): Host => ({
    ...folderHost({}),
    label: name,
    async run(script, options = {}) {
      if (options.stdin && !options.stdout) uploads.push(name);
      const moved = tamper(name, script).replace(/(?<!\w)\/(var\/lib|opt)\/bootkeel/g, `${join(folder, name)}$&`);
      // Its `id` says root, so sudo is never asked.
      const env = { PATH: `${folder}:${process.env.PATH}` };
      const outcome = await runSession((command) => spawn("sh", ["-c", command], { env }), moved, undefined, options);
      if (outcome.kind !== "finished") throw new Error(outcome.kind);
      return outcome.result;
    },
  });
  writeFileSync(join(folder, "id"), "#!/bin/sh\necho 0\n", { mode: 0o755 });
  const sharing = new Sharing({ connect: connectTo }, steps);
  onTestFinished(() => sharing.close());

  async function bring(name: string): Promise<void> {
    const bin = join(folder, name, "opt/bootkeel/node/1/bin");
    mkdirSync(bin, { recursive: true });
    symlinkSync(process.execPath, join(bin, "node"));
    const machine = { name, address: addressOf(name) } as Machine;
    const task = { ...quietTask, emit: (event: ProgressEvent) => events.push(event) };
    const context = { machine, host: connectTo(machine), task, step: STEP, sharing };
    const script = verified(blob, `cat >> ${MACHINE_HOME}/taken`);
    const delivery = { blob, staging: staging(MACHINE_HOME, "test"), script, what: "take it" };
    await deliver(context, [delivery], async (each) => each);
    expect(readFileSync(join(homeOf(name), "taken")).equals(CONTENT)).toBe(true);
  }
  const ask = (name: string, words: string): Promise<Buffer> => {
    const socket = connect(PORTS.sharing, addressOf(name));
    socket.write(words);
    return buffer(socket);
  };
  const kept = (name: string): string[] =>
    readdirSync(homeOf(name), { recursive: true, encoding: "utf8" }).filter((path) => path.includes("/"));
  return { bring, ask, kept, homeOf, sharing, uploads, events, folder, addressOf };
}

/** Keeps its one rule in a file beside itself. */
const FIREWALL_CMD = `#!/bin/sh
case $* in *--add-rich-rule=*) echo "$*" >"\${0%/*}/rules" ;; *--remove-rich-rule=*) : >"\${0%/*}/rules" ;; esac
`;

const cutOff = (script: string): string => script.replaceAll("/dev/tcp/", "/nowhere/");

test("a script that outlives Bootkeel still removes what it has staged", async () => {
  const folder = scratchFolder();
  const script = spawn("sh", ["-c", `${staging(folder, "test")}\necho staged; read -r _ || :; echo missed`]);
  await once(script.stdout, "data");
  expect(readdirSync(folder)).toHaveLength(1);
  await once(script.stdout.destroy(), "close");
  script.stdin.end();
  await once(script, "exit");
  expect(readdirSync(folder)).toEqual([]);
});

describe.runIf(existsSync("/proc/self/net"))("machines that share archives", () => {
  beforeEach(() => {
    vi.stubEnv("XDG_CACHE_HOME", scratchFolder());
    return () => vi.unstubAllEnvs();
  });

  test("one upload serves them all, and after the last step nothing listens and nothing is kept", async () => {
    const { bring, ask, kept, homeOf, sharing, uploads, events } = machinesWith();
    await Promise.all(["m1", "m2", "m3", "m4"].map(bring));
    const [peer = ""] = uploads;
    expect(uploads).toEqual([peer]);
    expect(readFileSync(join(homeOf(peer), ...kept(peer))).length).toBeLessThan(CONTENT.length / 4);
    expect(events.filter(({ type }) => type === "notice")).toEqual([]);
    await sharing.finished(STEP);
    await expect(ask(peer, "anything")).rejects.toMatchObject({ code: "ECONNREFUSED" });
    expect(readdirSync(homeOf(peer))).toEqual(["taken"]);
  });

  test("the only machine of a run is sent its archive, and keeps nothing for others", async () => {
    const { bring, homeOf } = machinesWith(undefined, [{ ...STEP, machine: "m1" }]);
    await bring("m1");
    expect(readdirSync(homeOf("m1"))).toEqual(["taken"]);
  });

  test("a machine that no other has asked does not listen", async () => {
    const { bring, ask } = machinesWith();
    await bring("m1");
    await expect(ask("m1", "anything")).rejects.toMatchObject({ code: "ECONNREFUSED" });
  });

  test("a ticket gives ciphertext, once, and nothing else gives anything", async () => {
    let ticket = "";
    const { bring, ask, kept, homeOf } = machinesWith((name, script) => {
      if (name === "m2") ticket ||= /TICKET=(\w+)/.exec(script)?.[1] ?? "";
      return name === "m2" ? cutOff(script) : script;
    });
    await bring("m1");
    await bring("m2");
    const [path = ""] = kept("m1");
    for (const words of [path.slice(-64), ticket.slice(1), "GET / HTTP/1.0\r\n\r\n"]) {
      expect(await ask("m1", words)).toHaveLength(0);
    }
    const sent = await ask("m1", ticket);
    expect(sent).toHaveLength(readFileSync(join(homeOf("m1"), path)).length);
    expect(sent.includes(CONTENT.subarray(1000, 1032))).toBe(false);
    expect(await ask("m1", ticket)).toHaveLength(0);
  });

  test("what a peer has changed is read by no program, and the next machine to be sent it serves the rest", async () => {
    const { bring, kept, homeOf, uploads, events } = machinesWith();
    await bring("m1");
    writeFileSync(join(homeOf("m1"), ...kept("m1")), gzipSync("something else"));
    await Promise.all(["m2", "m3", "m4"].map(bring));
    expect(uploads).toHaveLength(2);
    expect(events.filter(({ type }) => type === "notice")).toHaveLength(1);
  });

  test.each([
    ["is opened to the machine that it turned away", 0, 1],
    ["is opened again if a reload took the rule away", 1, 1],
    ["that keeps losing the rule is given up on", 9, 2],
  ])("a firewall %s, and is left as it was", async (_, reloads, expectedUploads) => {
    const { bring, sharing, uploads, folder, addressOf } = machinesWith((name, script) => {
      if (!script.includes("/dev/tcp/")) return script;
      if (readFileSync(rules, "utf8") !== "" && reloads-- > 0) writeFileSync(rules, "");
      return readFileSync(rules, "utf8").includes(`source address=${addressOf(name)} `) ? script : cutOff(script);
    });
    const rules = join(folder, "rules");
    writeFileSync(rules, "");
    writeFileSync(join(folder, "systemctl"), "#!/bin/sh\n", { mode: 0o755 });
    writeFileSync(join(folder, "firewall-cmd"), FIREWALL_CMD, { mode: 0o755 });
    await bring("m1");
    await bring("m2");
    expect(uploads).toHaveLength(expectedUploads);
    await sharing.finished(STEP);
    expect(readFileSync(rules, "utf8")).toBe("");
  });

  test("where none reaches another, each tries three at most and is then sent its own", async () => {
    const tries: string[] = [];
    const { bring, uploads } = machinesWith((name, script) => {
      if (script.includes("/dev/tcp/")) tries.push(name);
      return cutOff(script);
    });
    const names = ["m1", "m2", "m3", "m4", "m5"];
    await Promise.all(names.map(bring));
    expect(uploads.toSorted()).toEqual(names);
    expect(names.map((name) => tries.filter((each) => each === name).length).sort()).toEqual([0, 1, 2, 3, 3]);
  });
});
