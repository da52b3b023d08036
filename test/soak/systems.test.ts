import { test } from "vitest";
import { eventually, forTest, Project } from "../harness/index.ts";
import { expectNothingLeft, filesOn } from "../harness/leftovers.ts";
import { CONTAINER_ROWS } from "../harness/systems/containers.ts";
import { GUEST_ROWS } from "../harness/systems/guests.ts";
import type { Rows } from "../harness/systems/system.ts";
import { expectTraffic, PROBE_IMAGE, webObjects } from "../harness/workload.ts";

const ROWS: Rows = { ...CONTAINER_ROWS, ...GUEST_ROWS };

const POLICY = {
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  metadata: { name: "web" },
  spec: {
    podSelector: { matchLabels: { app: "web" } },
    ingress: [{ from: [{ podSelector: { matchLabels: { app: "client" } } }] }],
  },
};

test.each(Object.entries(ROWS))("%s: installs, works, reboots, works, and leaves nothing", async (_, start) => {
  const system = await start();
  const { names, patienceSeconds } = system;
  const [first, last] = [names[0], names.at(-1)];
  const file = { rollout: { patience: `${patienceSeconds}s` }, ...system.cluster };
  const project = forTest(new Project(file, system.network));
  const expectWorking = async (): Promise<void> => {
    const fetch = ["exec", "deployment/client", "--", "timeout", "10", "wget", "-qO-", "http://web/"];
    await eventually(() => project.kubectl(...fetch), patienceSeconds);
    await expectTraffic(project);
    await project.must("check");
    await system.afterCheck?.(project);
  };

  await system.beforeInstall?.(project);
  await Promise.all(names.map((name) => system.sh(name, "systemctl is-system-running --wait || true")));
  const before = await Promise.all(names.map(async (name) => ({ name, files: await filesOn(system, name) })));

  await system.seed?.();
  await project.apply();
  const image = (await system.sh(first, PROBE_IMAGE)).trim();
  await project.kubectlApply(...webObjects("client", image, first), ...webObjects("web", image, last), POLICY);
  await project.kubectl("wait", "--for=condition=Available", "deployment", "--all", `--timeout=${patienceSeconds}s`);
  await system.afterInstall?.(project);
  await expectWorking();

  await system.reboot();
  await expectWorking();

  await project.must("destroy", "--yes");
  await system.afterDestroy?.();
  for (const { name, files } of before) await expectNothingLeft(system, name, files, system);
});
