import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { quietTask } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { mergeJson } from "../../src/base/merge.ts";
import { quoteAll } from "../../src/base/shell.ts";
import { toRemake } from "../../src/operations/cloud/desired.ts";
import { differencesOf } from "../../src/operations/cloud/differences.ts";
import { guarded } from "../../src/platforms/cloud/guard.ts";
import { Infrastructure } from "../../src/platforms/cloud/infrastructure.ts";
import { BASTION, type Model } from "../../src/platforms/cloud/model.ts";
import { cloudFile, modelFor, PUBLIC_KEY, REGISTRIES, settingOf } from "../harness/cloud.ts";
import { decodings } from "../harness/decoded.ts";
import { scratchDirectory } from "../harness/index.ts";
import { Moto, REGION } from "../harness/moto.ts";
import { Namespace } from "../harness/namespace.ts";

const HOLDERS = ["prod-c1", "prod-w1"];
const folder = scratchDirectory("infrastructure");
let namespace: Namespace;
let moto: Moto;
let file: JsonObject;
let model: Model;
let infrastructure: Infrastructure;
let empty: Record<string, number>;

beforeAll(async () => {
  namespace = await Namespace.create();
  const inside = (command: readonly string[]): string[] => [
    "nsenter",
    "--net",
    "--target",
    `${namespace.pid}`,
    ...command,
  ];
  moto = await Moto.start(inside);
  empty = await moto.census();
  const program = join(folder, "tofu");
  const variables = Object.entries(moto.env).map(([name, value]) => `${name}=${value}`);
  writeFileSync(program, `#!/bin/sh\nexec ${quoteAll(inside(["env", ...variables, "tofu"]))} "$@"\n`, { mode: 0o755 });
  const machines = [
    { name: "prod-c1", role: "control-plane" },
    { name: "prod-w1", role: "worker" },
  ];
  const settings = {
    zones: [`${REGION}a`],
    private: true,
    diskDriver: true,
    pullFrom: [REGISTRIES.aws],
    controllerManager: true,
    tofu: { program },
  };
  const security = { serviceAccountIssuer: "https://issuer.example.test" };
  file = cloudFile("aws", settings, { machines, security, backup: { s3: { bucket: "kept" } } });
  model = await modelFor(file);
  infrastructure = new Infrastructure(settingOf(file), folder);
});

afterAll(async () => {
  moto?.stop();
  await namespace?.destroy();
});

test("a private cluster's machines have no public address but the bastion's, and its plan holds no credential", async () => {
  const change = await infrastructure.plan(model, quietTask);
  const readable = decodings(change.file).join();
  expect(readable).toContain("Bearer TOKEN");
  expect(readable).not.toMatch(/made-up-secret|PRIVATE KEY/);
  await infrastructure.apply(change, quietTask);
  const { instances = {} } = new Infrastructure(settingOf(file), folder).outputs ?? {};
  expect(Object.keys(instances).filter((name) => instances[name]?.publicAddress)).toEqual(["bootkeel-bastion"]);
  expect(instances["prod-c1"]?.address).toBe("10.0.0.11");
});

test("a second plan is empty", async () => {
  const change = await infrastructure.plan(model, quietTask);
  expect(differencesOf(change)).toEqual([]);
});

test("a plan that would replace a controller is refused", async () => {
  const instances = model.instances.map((each) => (each.name === "prod-c1" ? { ...each, address: "10.0.0.99" } : each));
  const change = await infrastructure.plan({ ...model, instances }, quietTask);
  await expect(guarded(infrastructure, change, HOLDERS, quietTask)).rejects.toMatchObject({
    code: "cloud.would-replace",
    evidence: ["replace aws_instance.machine_prod-c1"],
  });
});

test("a bastion whose keys differ gets a new instance, and no other machine does", async () => {
  const colleague = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${"C".repeat(43)}`;
  const [before, keys] = [infrastructure.outputs?.instances, { os: { authorizedKeys: [PUBLIC_KEY, colleague] } }];
  const next = await modelFor(mergeJson(file, { machineDefaults: keys }));
  const change = await infrastructure.plan(next, quietTask, toRemake(infrastructure, next, HOLDERS));
  await infrastructure.apply(await guarded(infrastructure, change, HOLDERS, quietTask), quietTask);
  const after = infrastructure.outputs?.instances ?? {};
  expect(Object.keys(after).filter((name) => after[name]?.id !== before?.[name]?.id)).toEqual([BASTION]);
  expect(await moto.userData(String(after[BASTION]?.id))).toContain(colleague);
});

test("a machine that has vanished is not made again behind the cluster's back", async () => {
  await moto.call("ec2", "terminate_instances", {
    InstanceIds: [String(infrastructure.outputs?.instances["prod-w1"]?.id)],
  });
  const safe = await guarded(infrastructure, await infrastructure.plan(model, quietTask), HOLDERS, quietTask);
  expect([safe.lost, safe.changes.filter(({ action }) => action === "create")]).toEqual([["prod-w1"], []]);
});

test("destroy keeps a volume that the disk driver made, and lists it", async () => {
  const TagSpecifications = [
    { ResourceType: "volume", Tags: [{ Key: `kubernetes.io/cluster/${model.prefix}`, Value: "owned" }] },
  ];
  const { VolumeId } = await moto.call<{ VolumeId: string }>("ec2", "create_volume", {
    AvailabilityZone: `${REGION}a`,
    Size: 1,
    TagSpecifications,
  });
  expect(await infrastructure.destroy(model, false, quietTask)).toEqual([expect.stringContaining(VolumeId)]);
  expect(await moto.census()).toEqual({ ...empty, Volumes: 1 });
});
