import "../harness/simulation/seams.ts";
import { expect, onTestFinished, test, vi } from "vitest";
import { Connections } from "../../src/engine/run/connections.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { KubeError } from "../../src/kube/error.ts";
import { rotate } from "../../src/operations/rotate/index.ts";
import { status } from "../../src/operations/status/index.ts";
import { Simulation } from "../harness/simulation/index.ts";

// Nothing listens behind a simulated machine's ports.
vi.mock("../../src/engine/health/probes.ts", () => ({ probe: async () => undefined }));

test("status names the command that finishes a paused rotation", async () => {
  const cluster = await Simulation.installed("c1");
  await rotate(cluster.loaded, { what: "encryption" }, { oneStage: true });
  expect((await status(cluster.loaded)).warnings).toContainEqual(expect.stringContaining("`bootkeel rotate resume`"));
});

test("status does not wait for each API server in turn when they are ready but cannot read", async () => {
  const cluster = await Simulation.installed("c1 c2 c3");
  const client = new KubeClient({ host: "kubernetes" });
  vi.spyOn(client, "text").mockResolvedValue("ok");
  const apiAt = vi.spyOn(Connections.prototype, "apiAt").mockResolvedValue(client);
  onTestFinished(() => apiAt.mockRestore());
  const request = vi.spyOn(client, "request").mockImplementation(async (_, path) => {
    if (path === "/version") return { gitVersion: "v1.34.3" };
    throw new KubeError(504, "timed out");
  });
  expect((await status(cluster.loaded)).problems).toContain("No API server is ready.");
  const reads = request.mock.calls.map(([, path]) => path).filter((path) => path !== "/version");
  expect(reads).toEqual(Array(3).fill(expect.stringContaining("timeout=")));
});
