import { afterAll, beforeAll, expect, test } from "vitest";
import { forSuite, Project } from "../harness/index.ts";
import { etcdMembers } from "../harness/inspect.ts";
import { addFlag, awaitRunBy, checkpointOn, controllersIn, expectRunBy, system } from "../harness/self-hosted.ts";
import { Traffic } from "../harness/traffic/index.ts";

const NAMES = ["c1", "c2", "c3"] as const;
const at = (version: string) => controllersIn("selfHosted", NAMES, { kubernetes: { version } });
const project = forSuite(new Project(at("1.33")));
let traffic: Traffic;

beforeAll(async () => {
  await project.apply();
  traffic = await Traffic.start(project, NAMES);
});
afterAll(() => traffic?.writer.stop());

test("an API server flag that is set with kubectl reaches all three, and no request fails", async () => {
  await addFlag(project, "kube-apiserver", "--event-ttl=2h");
  await project.kubectl("-n", "kube-system", "rollout", "status", "ds/kube-apiserver", "--timeout=300s");
  for (const name of NAMES) {
    await awaitRunBy(project, name, "hosted");
    expect(await project.hosts.sh(name, "ps -ww -C kube-apiserver -o args=")).toContain("--event-ttl=2h");
  }
  await traffic.expectNoHarm("edit");
});

test("an upgrade ends self-hosted on all three, and no request fails", async () => {
  project.write(at("1.34"));
  await project.apply();
  for (const name of NAMES) {
    await expectRunBy(project, name, "hosted");
    expect(await checkpointOn(project, name, "kube-apiserver")).toMatch(/"image":"[^"]*1\.34\./);
  }
  expect(await system(project, "get", "--raw", "/version")).toContain('"v1.34.');
  await traffic.expectNoHarm("upgrade");
  await project.must("plan", "--exit-code");
});

test("a controller is replaced, and its successor pivots", async () => {
  await project.must("machine", "replace", "c3", "--yes");
  await expectRunBy(project, "c3", "hosted");
  expect(await etcdMembers(project, "c3")).toEqual(NAMES);
  await traffic.expectNoHarm("replacement");
  await project.must("plan", "--exit-code");
});
