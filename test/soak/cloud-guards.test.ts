import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { quoteAll } from "../../src/base/shell.ts";
import { clusterFromObject } from "../../src/config/load.ts";
import type { LoadedCluster } from "../../src/config/loaded.ts";
import {
  desiredGroups,
  desiredInstances,
  groupChanges,
  instanceChanges,
  modelWith,
  toRemake,
} from "../../src/operations/cloud/desired.ts";
import { propose } from "../../src/operations/cloud/proposal.ts";
import { refresh } from "../../src/operations/cloud/refresh.ts";
import { nextRound } from "../../src/operations/cloud/rounds.ts";
import { type CloudSession, onCloud } from "../../src/operations/cloud/session.ts";
import { destroy } from "../../src/operations/destroy/index.ts";
import { withSession } from "../../src/operations/session/open.ts";
import { pkiFor } from "../../src/operations/session/render-input.ts";
import { aws } from "../../src/platforms/aws/cloud.ts";
import { declareRules } from "../../src/platforms/aws/firewall.ts";
import { declareProfiles } from "../../src/platforms/aws/identity.ts";
import { declareGroups, declareInstances } from "../../src/platforms/aws/machines.ts";
import { declareSite } from "../../src/platforms/aws/network.ts";
import { guarded } from "../../src/platforms/cloud/guard.ts";
import { groupName } from "../../src/platforms/cloud/model.ts";
import { cloudFile } from "../harness/cloud.ts";
import { decodings, filesUnder } from "../harness/decoded.ts";
import { scratchDirectory } from "../harness/index.ts";
import { Moto, REGION } from "../harness/moto.ts";
import { Namespace } from "../harness/namespace.ts";

const INSTALLED = { kubernetes: "1.34.3", etcd: "3.5.16", origin: "packages" } as const;
const folder = scratchDirectory("guards");
const program = join(folder, "tofu");
/** Every machine's SSH server: it hangs up, so no API server answers. */
const deaf = createServer((socket) => socket.destroy());
let namespace: Namespace;
let moto: Moto;

beforeAll(async () => {
  process.env.XDG_CONFIG_HOME = scratchDirectory("config");
  process.env.XDG_CACHE_HOME = scratchDirectory("cache");
  await once(deaf.listen(0, "127.0.0.1"), "listening");
  namespace = await Namespace.create();
  const inside = (command: readonly string[]): string[] => [
    "nsenter",
    "--net",
    "--target",
    `${namespace.pid}`,
    ...command,
  ];
  moto = await Moto.start(inside);
  const variables = Object.entries(moto.env).map(([name, value]) => `${name}=${value}`);
  writeFileSync(program, `#!/bin/sh\nexec ${quoteAll(inside(["env", ...variables, "tofu"]))} "$@"\n`, { mode: 0o755 });
  // The provider waits minutes for balancers and DNS records, which hold no machine.
  vi.spyOn(aws, "declare").mockImplementation((stack, whole) => {
    const model = { ...whole, rules: whole.rules.filter(({ from }) => from.kind === "ranges") };
    const site = declareSite(stack, model);
    declareRules(site);
    declareGroups(site, []);
    return { instances: declareInstances(site, [], declareProfiles(site)), balancers: {}, facts: {} };
  });
});

afterAll(async () => {
  deaf.close();
  moto?.stop();
  await namespace?.destroy();
});

function file(
  names: readonly string[],
  count: number,
  tofu: JsonObject = {},
  pool: JsonObject = {},
  more: JsonObject = {},
): LoadedCluster {
  const ssh = { host: "127.0.0.1", port: (deaf.address() as AddressInfo).port, configFile: "/dev/null" };
  const machines = names.map((name) => ({ name, role: name.startsWith("c") ? "control-plane" : "worker", ssh }));
  const pools = count > 0 ? [{ name: "batch", role: "worker", count, ...pool }] : [];
  const settings = { zones: [`${REGION}a`], tofu: { program, ...tofu } };
  return clusterFromObject(
    cloudFile("aws", settings, { kubernetes: { source: "packages" }, machines, pools, ...more }),
    folder,
  );
}

function open<T>(
  loaded: LoadedCluster,
  stateDirectory: string,
  work: (session: CloudSession) => Promise<T>,
): Promise<T> {
  return withSession(loaded, { stateDirectory }, {}, (session) => work(onCloud(session) as CloudSession));
}

/** Leaves the cloud and the state folder as `apply` would. */
function make(loaded: LoadedCluster, stateDirectory: string): Promise<void> {
  return open(loaded, stateDirectory, async (session) => {
    const { infrastructure, state, machines, task } = session;
    const { pki } = await pkiFor(session, machines, false);
    await state.save({ pki, record: { ...state.record, machines, installed: INSTALLED } });
    const groups = desiredGroups(session, pki, INSTALLED.kubernetes, true);
    const model = await modelWith(session, { instances: await desiredInstances(session), groups });
    await infrastructure.apply(await infrastructure.plan(model, task), task);
  });
}

describe("with a back end that a colleague shares", () => {
  const [mine, theirs] = [join(folder, "mine"), join(folder, "theirs")];
  const tofu = { backend: { local: { path: join(folder, "shared.tfstate") } } };
  const current = (count = 2): LoadedCluster => file(["c1", "w1", "w3"], count, tofu);
  const removeW1 = (session: CloudSession): Promise<unknown> => nextRound(session, { kind: "remove", machine: "w1" });

  beforeAll(async () => {
    await make(file(["c1", "w1"], 0, tofu), mine);
    cpSync(mine, theirs, { recursive: true });
    await make(current(), theirs);
    cpSync(join(theirs, "state.json"), join(mine, "state.json"));
  });

  test("a stale record deletes neither their machine nor their group, and nothing is drained first", async () => {
    await expect(open(current(), mine, removeW1)).rejects.toMatchObject({
      code: "cloud.would-replace",
      evidence: [expect.stringMatching(/^delete aws_autoscaling_group.pool_batch-/), "delete aws_instance.machine_w3"],
      fix: expect.stringContaining("bootkeel state rebuild"),
    });
  });

  test("a record that has their group too small does not shrink it", async () => {
    await open(current(1), mine, refresh);
    await expect(open(current(), mine, removeW1)).rejects.toMatchObject({
      evidence: [expect.stringMatching(/^shrink aws_autoscaling_group.* from 2 to 1$/)],
    });
  });

  test("once the record is rebuilt, the named machine goes and no other", async () => {
    await open(current(), mine, refresh);
    const before = await moto.instances();
    const id = await open(current(), mine, async ({ infrastructure, platform, machines, task }) => {
      const { id } = infrastructure.outputs?.instances.w1 ?? {};
      await platform.remove(
        machines.filter(({ name }) => name === "w1"),
        task,
      );
      return id;
    });
    const after = (await moto.instances()).map(({ InstanceId }) => InstanceId);
    expect(before.map(({ InstanceId }) => InstanceId).filter((each) => !after.includes(each))).toEqual([id]);
  });

  test("a checkout with no infra/ learns all that exists before it plans", async () => {
    rmSync(join(mine, "infra"), { recursive: true });
    // It gets as far as the machines, none of which answers here.
    await expect(open(current(), mine, removeW1)).rejects.toMatchObject({ code: "etcd.no-data" });
    expect(await open(current(), mine, async ({ infrastructure }) => infrastructure.model)).toMatchObject({
      instances: [{ name: "c1" }, { name: "w3" }],
      groups: [{ pool: { name: "batch", count: 2 } }],
    });
  });

  test("it also learns of a group that waits to be replaced, which no file describes", async () => {
    const groups = () =>
      open(current(), mine, async ({ infrastructure }) => infrastructure.model?.groups.map(groupName));
    const before = await groups();
    expect(before).toHaveLength(1);
    const changed = file(["c1", "w1", "w3"], 2, tofu, { instance: { type: "t3.large" } });
    rmSync(join(mine, "infra"), { recursive: true });
    await open(changed, mine, refresh);
    expect(await groups()).toEqual(before);
  });
});

describe("with OpenTofu's state in a repository", () => {
  const [mine, theirs] = [join(folder, "repository"), join(folder, "clone")];
  const loaded = (count = 1, more?: JsonObject): LoadedCluster => file(["c1", "w1"], count, {}, {}, more);
  const git = (cwd: string, ...args: string[]): string =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.test", ...args], { cwd, encoding: "utf8" });
  const commit = (cwd: string): unknown => [git(cwd, "add", "-A"), git(cwd, "commit", "-m", "state")];
  const tokensIn = (files: readonly Buffer[]): string[] =>
    files.flatMap(
      (bytes) =>
        decodings(bytes)
          .join()
          .match(/bk1~pool~\S+?~[\w-]{86}/g) ?? [],
    );
  const tracked = (cwd: string): Buffer[] =>
    git(cwd, "ls-files")
      .trim()
      .split("\n")
      .map((name) => readFileSync(join(cwd, name)));
  const changesOf = async ({ infrastructure, task }: CloudSession): Promise<unknown> =>
    (await infrastructure.plan(infrastructure.requireModel(), task)).changes;
  const working = (root: string): Buffer[] => filesUnder(join(root, "infra/working"));
  let token = "";

  beforeAll(async () => {
    await make(loaded(), mine);
    [token = ""] = tokensIn(working(mine));
    git(mine, "init");
    commit(mine);
    git(folder, "clone", mine, theirs);
  });

  test("git takes no token, and a colleague's clone finds nothing to change", async () => {
    expect([token, tokensIn(tracked(mine))]).toEqual([expect.stringContaining("batch"), []]);
    expect(await open(loaded(), theirs, changesOf)).toEqual([]);
    expect(git(theirs, "status", "--porcelain")).toBe("");
  });

  test("the colleague grows the group, whose instances get the real token, and the change comes back", async () => {
    const before = (await moto.instances()).map(({ InstanceId }) => InstanceId);
    await open(loaded(2), theirs, async (session) => {
      const { infrastructure, state, task } = session;
      const model = infrastructure.requireModel();
      const { kept } = groupChanges(model.groups, desiredGroups(session, state.pki, INSTALLED.kubernetes, false));
      await infrastructure.apply(await infrastructure.plan({ ...model, groups: kept }, task), task);
    });
    const added = (await moto.instances()).filter(({ InstanceId }) => !before.includes(InstanceId));
    expect(await moto.userData(String(added[0]?.InstanceId))).toContain(token);
    commit(theirs);
    expect(tokensIn(tracked(theirs))).toEqual([]);
    git(mine, "pull", theirs);
    expect(await open(loaded(2), mine, changesOf)).toEqual([]);
  });

  test("with no controller answering, apply changes who may use SSH and nothing else", async () => {
    const opened = { platform: { aws: { allow: { ssh: "203.0.113.9/32" } } } };
    const { preview, change } = await open(loaded(1, opened), mine, (session) => propose(session, { kind: "apply" }));
    expect(preview).toBe("way in");
    expect(new Set(change?.changes.map(({ address }) => address.replace(/\..*/, "")))).toEqual(
      new Set(["aws_vpc_security_group_ingress_rule"]),
    );
    expect(JSON.stringify(change?.model.rules)).toContain("203.0.113.9/32");
  });

  test("a machine that never joined gets a new instance with the corrected user data", async () => {
    const corrected = loaded(2, { machineDefaults: { os: { kernelArguments: ["corrected"] } } });
    const ids = await open(corrected, mine, async (session) => {
      const { infrastructure, task } = session;
      const [was, before] = [infrastructure.requireModel(), infrastructure.outputs?.instances];
      const { instances } = instanceChanges(was.instances, await desiredInstances(session), ["c1"]);
      const model = { ...was, instances };
      const change = await infrastructure.plan(model, task, toRemake(infrastructure, model, ["c1"]));
      await infrastructure.apply(await guarded(infrastructure, change, ["c1"], task, { machines: ["w1"] }), task);
      return { before, after: infrastructure.outputs?.instances };
    });
    expect(ids.after?.c1?.id).toBe(ids.before?.c1?.id);
    expect(await moto.userData(String(ids.after?.w1?.id))).toContain("corrected");
  });
});

describe("destroy, when no API server answers,", () => {
  const stateDirectory = join(folder, "doomed");
  const run = (tofu: JsonObject = {}): Promise<unknown> => destroy(file(["c1"], 0, tofu), { stateDirectory });
  const kept = (): boolean[] => ["state.json", "infra/made.json"].map((name) => existsSync(join(stateDirectory, name)));
  let empty: Record<string, number>;

  beforeAll(async () => {
    empty = await moto.census();
    await make(file(["c1"], 0), stateDirectory);
  });

  test.each(["infra", "infra/terraform.tfstate"])("keeps the keys if %s is lost", async (name) => {
    const [path, aside] = [join(stateDirectory, name), join(folder, "aside")];
    rmSync(join(stateDirectory, "infra/working"), { recursive: true, force: true });
    renameSync(path, aside);
    onTestFinished(() => renameSync(aside, path));
    await expect(run()).rejects.toMatchObject({ code: "cloud.not-recorded" });
    expect([kept()[0], existsSync(path)]).toEqual([true, false]);
  });

  test("changes nothing in another account", async () => {
    const provider = { assume_role: [{ role_arn: "arn:aws:iam::222222222222:role/other" }] };
    await expect(run({ provider })).rejects.toMatchObject({
      code: "cloud.all-lost",
      fix: expect.stringContaining(`delete ${stateDirectory}`),
    });
    expect(kept()).toEqual([true, true]);
  });

  test("does not take another cluster's state for its own", async () => {
    const backend = { local: { path: join(stateDirectory, "infra/terraform.tfstate") } };
    const [other, otherDirectory] = [file(["c1"], 0, { backend }), join(folder, "other")];
    await open(other, otherDirectory, ({ state }) => state.save({}));
    await expect(destroy(other, { stateDirectory: otherDirectory })).rejects.toMatchObject({
      code: "cloud.bad-outputs",
    });
  });

  test("finishes when the machines are gone, and again after a kill at its very end", async () => {
    const killed = join(folder, "killed");
    const { id } = await open(file(["c1"], 0), stateDirectory, async (s) => ({
      ...s.infrastructure.outputs?.instances.c1,
    }));
    await moto.call("ec2", "terminate_instances", { InstanceIds: [String(id)] });
    const watch = setInterval(() => {
      const made = join(stateDirectory, "infra/made.json");
      if (!existsSync(killed) && existsSync(made) && readFileSync(made, "utf8").includes('"destroyed"'))
        cpSync(stateDirectory, killed, { recursive: true });
    }, 100);
    await run().finally(() => clearInterval(watch));
    expect([await moto.census(), kept()]).toEqual([empty, [false, false]]);
    renameSync(killed, stateDirectory);
    await run();
    expect(kept()).toEqual([false, false]);
  });
});
