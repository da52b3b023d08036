import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { findProgram } from "../../src/base/find-program.ts";
import { completed } from "../harness/cluster-file.ts";
import { runOffline, startOffline } from "../harness/offline-command.ts";

describe.skipIf(!findProgram("ssh"))("with a machine that never answers", () => {
  let folder: string;
  let server: Server;

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "bootkeel-interrupt-"));
    server = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
    await once(server, "listening");
    const ssh = `{host: 127.0.0.1, port: ${(server.address() as AddressInfo).port}, configFile: /dev/null}`;
    const file = completed(`kubernetes: {source: packages}\nplatform: {type: ssh, ssh: ${ssh}}`);
    await writeFile(join(folder, "cluster.yaml"), file);
    expect(await runOffline(folder, "render", "--out", "assets")).toMatchObject({ code: 0 });
  });

  afterAll(async () => {
    server.close();
    await rm(folder, { recursive: true });
  });

  test("Ctrl-C stops the work, closes its connections and says so", async () => {
    const command = startOffline(folder, "status", "--json");
    const [socket] = (await once(server, "connection")) as [Socket];
    const closed = new Promise((resolve) => socket.on("close", resolve));
    const { code, stdout, stderr } = await command.kill("SIGINT");
    expect([code, stdout]).toEqual([1, ""]);
    expect(JSON.parse(stderr.trimEnd().split("\n").at(-1) ?? "")).toMatchObject({ type: "error", code: "interrupted" });
    await closed;
  });

  test("status --watch reports until it is interrupted, which is no failure", async () => {
    server.on("connection", (socket) => socket.destroy());
    const command = startOffline(folder, "status", "--watch", "--json");
    const [line] = await command.prints(/^\{"cluster".*\n/);
    expect(JSON.parse(line)).toMatchObject({ healthy: false, machines: [{ name: "c1" }] });
    expect(await command.kill("SIGINT")).toMatchObject({ code: 0 });
  });
});
