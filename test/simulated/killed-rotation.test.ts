import "../harness/simulation/seams.ts";
import { expect, test } from "vitest";
import { rotate } from "../../src/operations/rotate/index.ts";
import type { StateFile } from "../../src/state/format.ts";
import { Simulation } from "../harness/simulation/index.ts";

// The simulation checks real signatures: it fails a run in which members, API servers or kubelets distrust each other.
test("after a kill before, within or after any step of a rotation of every CA, the next run finishes it", async () => {
  const cluster = await Simulation.installed("c1 c2 c3");
  const authorities = (): string[] =>
    Object.values((JSON.parse(cluster.state) as StateFile).trust?.authorities ?? {}).map(({ current }) => current.cert);
  const old = authorities();
  const resume = async (): Promise<void> => {
    if ((JSON.parse(cluster.state) as StateFile).trust?.rotation) await rotate(cluster.loaded, { what: "resume" });
    else await cluster.apply();
    await cluster.expectConverged();
    expect(authorities().filter((cert) => old.includes(cert))).toEqual([]);
  };
  expect(await cluster.killEverywhere(() => rotate(cluster.loaded, { what: "ca", names: [] }), resume)).toBeGreaterThan(
    60,
  );
}, 600_000);
