import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { ShownPlan } from "../../src/operations/session/shown-plan.ts";
import { PUBLIC_KEY } from "../harness/cloud.ts";
import { CloudHosts } from "../harness/cloud-hosts.ts";
import { eventually, forSuite, Project } from "../harness/index.ts";

/** No host boots: each apply ends before it would look for one. */
let cloud: CloudHosts;
let project: Project;
forSuite(() => project);

beforeAll(async () => {
  cloud = await CloudHosts.create();
  project = new Project({}, cloud);
  Object.assign(project.env, cloud.moto.env);
});
afterAll(() => cloud?.destroy());

test.each([
  ["interrupted while it makes everything", ["SIGINT"], "203.0.113.1/32"],
  ["interrupted twice while it replaces rules", ["SIGINT", "SIGINT"], "203.0.113.2/32"],
  ["killed while it replaces rules", ["SIGKILL"], "203.0.113.3/32"],
] as const)("an apply that is %s records a rule that the cloud had yet to confirm", async (_, signals, office) => {
  const { moto, platform } = cloud;
  project.write({
    platform: { ...platform, aws: { ...platform.aws, allow: { ...platform.aws.allow, ssh: [office] } } },
    machineDefaults: { os: { authorizedKeys: [PUBLIC_KEY] }, ssh: { configFile: "/dev/null" } },
    machines: [{ name: "c1", role: "control-plane" }],
  });
  await moto.call("answers", "hold");
  const running = await project.start("apply", "--yes", "--json");
  await running.prints(/"started","id":"infrastructure"/);
  await eventually(async () => expect(await moto.call("answers", "count")).not.toEqual({ held: 0 }), 300);
  for (const signal of signals) {
    running.child.kill(signal);
    // Time for a signal that is wrongly passed on to cancel the request.
    await setTimeout(3000);
  }
  await moto.call("answers", "release");
  expect((await running.result).code).not.toBe(0);

  const lock = join(project.stateDirectory, "infra/working/.terraform.tfstate.lock.info");
  await eventually(() => expect(existsSync(lock)).toBe(false), 300);
  const { steps }: ShownPlan = JSON.parse((await project.bootkeel("plan", "--json")).stdout);
  expect(steps.filter(({ id }) => id === "infrastructure")).toEqual([]);
});
