import "../harness/simulation/seams.ts";
import { expect, test, vi } from "vitest";
import { Simulation } from "../harness/simulation/index.ts";
import { serves } from "../harness/simulation/world.ts";

vi.mock("../harness/simulation/world.ts", { spy: true });

test("a lost quorum is named, although an API server at first still says that it is ready", async () => {
  const cluster = await Simulation.installed("c1 c2 c3");
  for (const name of ["c1", "c2"]) {
    const machine = cluster.machine(name);
    delete machine.running.etcd;
    delete machine.running["kube-apiserver"];
    delete machine.data;
  }
  // For its answers to /version and /readyz.
  vi.mocked(serves).mockReturnValueOnce(true).mockReturnValueOnce(true);

  await expect(cluster.plan()).rejects.toMatchObject({ code: "etcd.quorum-lost" });
});
