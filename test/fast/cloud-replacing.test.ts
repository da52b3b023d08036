import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { mergeJson } from "../../src/base/merge.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { CLOUD_TYPES, type CloudType } from "../../src/config/platforms/index.ts";
import {
  desiredGroups,
  desiredInstances,
  groupChanges,
  instanceChanges,
  modelWith,
  toRemake,
} from "../../src/operations/cloud/desired.ts";
import type { CloudSession } from "../../src/operations/cloud/session.ts";
import type { Drift } from "../../src/platforms/cloud/first-boot.ts";
import { amendment } from "../../src/platforms/cloud/guard.ts";
import { Infrastructure } from "../../src/platforms/cloud/infrastructure.ts";
import { BASTION, groupIdentity, type Model } from "../../src/platforms/cloud/model.ts";
import { cloudFile, EVERYONE, PUBLIC_KEY, REGISTRIES, settingOf } from "../harness/cloud.ts";
import { repositoryFile, scratchDirectory } from "../harness/scratch.ts";

const keyOf = (letter: string): string => `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${letter.repeat(43)} ${letter}`;
const [ALICE, CAROL] = [keyOf("A"), keyOf("C")];
const SSH = { identityFile: "~/.ssh/id_ed25519" };
const snippet = (text: string, roles?: string[]): JsonObject => ({
  roles,
  inline: JSON.stringify({
    ignition: { version: "3.3.0" },
    storage: { files: [{ path: "/etc/motd", contents: { source: `data:,${text}` } }] },
  }),
});

/** The session of someone who has this key, and this record of the infrastructure. */
function sessionOf(file: JsonObject, key: string, made?: object): CloudSession {
  process.env.HOME = scratchDirectory("home");
  for (const folder of [".ssh", "infra"]) mkdirSync(join(process.env.HOME, folder));
  writeFileSync(join(process.env.HOME, ".ssh/id_ed25519.pub"), `${key}\n`);
  if (made) writeFileSync(join(process.env.HOME, "infra/made.json"), JSON.stringify({ version: 1, ...made }));
  const setting = settingOf(file);
  const infrastructure = new Infrastructure(setting, process.env.HOME);
  const machines = declaredMachines(setting.loaded.cluster);
  return { infrastructure, machines, state: { record: { machines: [] } } } as unknown as CloudSession;
}

/** What `apply` replaces, and the record that it leaves. */
async function applied(file: JsonObject, was?: Model, { key = ALICE, kubernetes = "1.34.3", unjoined = "" } = {}) {
  const session = sessionOf(file, key, was && { model: was });
  const holders = (was?.instances ?? []).map(({ name }) => name).filter((name) => ![BASTION, unjoined].includes(name));
  const named = instanceChanges(was?.instances ?? [], await desiredInstances(session), holders);
  const { kept, coming, going } = groupChanges(was?.groups ?? [], desiredGroups(session, undefined, kubernetes, false));
  const groups = [...kept.filter(({ generation }) => !going.some((each) => each.generation === generation)), ...coming];
  const model = await modelWith(session, { instances: named.instances, groups });
  const remade = toRemake(session.infrastructure, model, holders);
  const drifting = (how: (drift: Drift) => boolean): string[] =>
    [...named.drifts].flatMap(([name, drift]) => (how(drift) ? [name] : []));
  const replaced = [
    ...drifting(({ outdated }) => outdated.length > 0),
    ...remade,
    ...going.map(({ pool }) => pool.name),
  ];
  return { model, replaced, lackingKeys: drifting(({ lacksKeys }) => lacksKeys) };
}

describe.each<[string, CloudType, string, string]>([
  ["a group", "aws", "fedora-coreos", "general"],
  ["named workers with Ignition", "digitalocean", "flatcar", "general-1"],
  ["named workers with a script", "gcp", "debian", "general-1"],
])("%s", (_, type, name, worker) => {
  const base = cloudFile(
    type,
    {},
    {
      machineDefaults: { ssh: SSH, os: { name, authorizedKeys: [ALICE, PUBLIC_KEY] } },
      machines: [{ name: "c1", role: "control-plane" }],
      pools: [{ name: "general", role: "worker", count: 1 }],
    },
  );
  const withKeys = (...authorizedKeys: string[]) => mergeJson(base, { machineDefaults: { os: { authorizedKeys } } });
  const after = async (change: JsonObject, options = {}) =>
    applied(mergeJson(base, change), (await applied(base)).model, options);

  test.each([PUBLIC_KEY, CAROL])("another operator's apply leaves the record as it is", async (key) => {
    expect(await after({}, { key })).toEqual({ ...(await applied(base)), replaced: [], lackingKeys: [] });
  });

  test.each<[string, JsonObject]>([
    ["one more key", withKeys(CAROL, ALICE, PUBLIC_KEY)],
    ["keys in another order, or with another comment", withKeys(`${PUBLIC_KEY} bob@laptop`, ALICE)],
    ["another way to log in", { machineDefaults: { ssh: { identityFile: null, port: 2222 } } }],
    ["who may connect", { platform: { [type]: { allow: { ssh: "192.0.2.0/24" } } } }],
    ["labels", { machineDefaults: { labels: { a: "b" } } }],
    ["a default that is written out", { machineDefaults: { os: { architecture: "amd64" } } }],
    ["the pod network's own objects", { network: { provider: "cilium", values: { debug: { enabled: true } } } }],
    ["an addon", { addons: { storage: true } }],
  ])("%s replaces nothing", async (_, change) => {
    expect((await after(change)).replaced).toEqual([]);
  });

  test("a key that leaves the file replaces whatever may have it", async () => {
    const { model, lackingKeys } = await after(withKeys(ALICE, PUBLIC_KEY, CAROL));
    expect(lackingKeys).toContain("c1");
    const revoked = await applied(withKeys(ALICE), model);
    expect(revoked.replaced).toEqual(["c1", worker]);
    // The controllers gave the new key to the instances that the group has made since.
    const { replaced, model: next } = await applied(base, model);
    expect(replaced).toEqual(type === "aws" ? [worker] : []);
    expect((await applied(base, next)).replaced).toEqual([]);
  });

  test.skipIf(name === "debian")("its own snippets, kernel arguments and updates replace it", async () => {
    const pool = (more: JsonObject) => ({ pools: [{ name: "general", role: "worker", count: 1, ...more }] });
    const rolling = (await applied(mergeJson(base, pool({ os: { updates: "rolling" } })))).model;
    expect((await applied(mergeJson(base, pool({ os: { updates: "off" } })), rolling)).replaced).toEqual([worker]);
    for (const more of [{ snippets: [snippet("hello")] }, { os: { kernelArguments: ["quiet"] } }]) {
      expect((await after(pool(more))).replaced).toEqual([worker]);
    }
    const forControllers = { machineDefaults: { snippets: [snippet("hello", ["control-plane"])] } };
    expect((await after(forControllers)).replaced).toEqual(["c1"]);
  });
});

describe.each(CLOUD_TYPES)("what the first release made on %s", (type) => {
  const frozen = JSON.parse(readFileSync(repositoryFile("test/fixtures/clouds-v1.json"), "utf8"))[type];
  const file = mergeJson(frozen.file, { platform: { [type]: { allow: EVERYONE } } });
  const was: Model = frozen.made.model;

  test.each([ALICE, CAROL])("is not replaced, then or when a key is added later", async (key) => {
    const { replaced, model } = await applied(file, was, { key });
    expect(replaced).toEqual([]);
    const more = mergeJson(file, { machineDefaults: { os: { authorizedKeys: [PUBLIC_KEY, keyOf("D")] } } });
    expect((await applied(more, model, { key })).replaced).toEqual(type === "gcp" ? [BASTION] : []);
  });

  test.skipIf(type === "azure")("is not replaced for stating the default of that time", async () => {
    expect((await applied(mergeJson(file, { machineDefaults: { os: { updates: "off" } } }), was)).replaced).toEqual([]);
  });

  test.skipIf(was.groups.length === 0)("is replaced by an upgrade", async () => {
    expect((await applied(file, was, { kubernetes: "1.34.4" })).replaced).toEqual(["general"]);
  });

  test.skipIf(was.groups.length === 0)("is replaced to scale by itself, which a later group is not", async () => {
    const pools = (frozen.file.pools as JsonObject[]).map((pool) => ({ ...pool, min: 1, max: 4 }));
    const adopted = (await applied(file, was)).model;
    expect((await applied({ ...file, pools }, adopted)).replaced).toEqual(["general"]);
    expect((await applied({ ...file, pools }, (await applied(file)).model)).replaced).toEqual([]);
  });

  test.skipIf(was.groups.length === 0)("keeps its groups' names where only OpenTofu's outputs tell of them", () => {
    const names = (groups?: unknown, changed = file): string[] => {
      const outputs = { version: 1, prefix: was.prefix, zones: {}, instances: {}, balancers: {}, facts: {}, groups };
      const path = join(scratchDirectory("pipeline"), "outputs.json");
      writeFileSync(path, JSON.stringify({ bootkeel: { value: outputs } }));
      const session = sessionOf(mergeJson(changed, { platform: { [type]: { tofu: { outputs: path } } } }), ALICE);
      return desiredGroups(session, undefined, "1.34.3", false).map((group) => JSON.stringify(groupIdentity(group)));
    };
    const given = names().map((text) => JSON.parse(text));
    expect(given).toMatchObject([{ generation: was.groups[0]?.generation }]);
    const more = mergeJson(file, { machineDefaults: { os: { authorizedKeys: [PUBLIC_KEY, CAROL] } } });
    expect(names(given, more)).toEqual([expect.stringContaining(String(was.groups[0]?.generation))]);
  });
});

test("a machine that never joined is made again from the corrected file", async () => {
  const file = (text: string) => cloudFile("aws", {}, { machineDefaults: { snippets: [snippet(text)] }, pools: [] });
  const { model } = await applied(file("wrong"));
  const session = sessionOf(file("right"), ALICE, { model });
  const next = await modelWith(session, { instances: await desiredInstances(session), groups: [] });
  expect(toRemake(session.infrastructure, next, ["prod-c1", "prod-c2", "prod-c3"])).toEqual(["prod-w1"]);
  expect((await applied(file("wrong"), model, { unjoined: "prod-w1" })).replaced).toEqual([]);
  const interrupted = sessionOf(file("right"), ALICE, { model: next, remaking: ["prod-w1"] });
  expect(toRemake(interrupted.infrastructure, next, [])).toEqual(["prod-w1"]);
});

test("a worker that is made anew returns to the zone of its disks", async () => {
  const workers = (...names: string[]) => names.map((name) => ({ name, role: "worker" }));
  const file = (...names: string[]) =>
    cloudFile("aws", {}, { machines: [{ name: "c1", role: "control-plane" }, ...workers(...names)], pools: [] });
  const { model } = await applied(file("w1", "w2"));
  const zoneOf = ({ instances }: Model) => instances.find(({ name }) => name === "w2")?.zone;
  const { infrastructure } = sessionOf(file("w1", "w2"), ALICE, { model });
  infrastructure.plan = async (next) => ({ model: next, changes: [], details: {} }) as never;
  const { model: without } = await amendment(infrastructure, { machines: ["w1", "w2"] }, undefined as never);
  expect([zoneOf(model), zoneOf((await applied(file("w2"), without)).model)]).toEqual(["us-east-2b", "us-east-2b"]);
});

test("a scale set is replaced for new balancers, which its instances would never join", async () => {
  const { model } = await applied(cloudFile("azure", { ingress: false }));
  expect((await applied(cloudFile("azure"), model)).replaced).toEqual(["prod-pool"]);
});

test.each([
  ["aws", ["prod-pool"]],
  ["azure", ["prod-pool"]],
  ["gcp", ["prod-c1", "prod-c2", "prod-c3", "prod-w1", "prod-pool"]],
] as const)("on %s, a first pullFrom outdates %j, and taking it out again only the group", async (type, outdated) => {
  const [without, pulling] = [cloudFile(type), cloudFile(type, { pullFrom: [REGISTRIES[type]] })];
  expect((await applied(pulling, (await applied(without)).model)).replaced).toEqual(outdated);
  expect((await applied(without, (await applied(pulling)).model)).replaced).toEqual(["prod-pool"]);
});

test("Azure is given a key of a type that it takes", async () => {
  const ecdsa = "ecdsa-sha2-nistp256 AAAAE2VjZHNh";
  const file = (...authorizedKeys: string[]) => cloudFile("azure", {}, { machineDefaults: { os: { authorizedKeys } } });
  expect((await applied(file(ecdsa, CAROL))).model.authorizedKey).toBe(CAROL);
  await expect(applied(file(ecdsa))).rejects.toMatchObject({ code: "cloud.no-ssh-key" });
});
