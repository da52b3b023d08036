import "../harness/simulation/seams.ts";
import { expect, test, vi } from "vitest";
import { Simulation } from "../harness/simulation/index.ts";
import { gatherFacts } from "../harness/simulation/machines.ts";

vi.mock("../harness/simulation/machines.ts", { spy: true });

test.each(["c1", "c1 c2 c3"])(
  "of %s, a member that makes its data just after the first look is kept",
  async (names) => {
    const cluster = await Simulation.installed(names);
    const members = structuredClone(cluster.world.members);
    vi.mocked(gatherFacts).mockImplementationOnce(async (host) => ({
      ...(await gatherFacts(host)),
      hasEtcdData: false,
    }));

    await cluster.apply();
    expect(cluster.stepsRun).toEqual([]);
    expect(cluster.world.members).toEqual(members);
  },
);
