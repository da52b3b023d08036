import { beforeAll, expect, test } from "vitest";
import { BOOT_PATHS, BOOT_UNIT } from "../../src/boot/join/bootstrap-config.ts";
import type { ClusterStatus } from "../../src/operations/status/index.ts";
import { closeSsh, firstBoot, openSsh, stageOn, untilDone } from "../harness/blank-hosts.ts";
import { type Command, eventually, forSuite, PlainHosts, Project } from "../harness/index.ts";
import { readPointer } from "../harness/pointer.ts";

const CONTROLLERS = ["c1", "c2", "c3"];
const FIRST = [...CONTROLLERS, "w1"];
const NAMED = [...FIRST, "w2"];

let hosts: PlainHosts;
let project: Project;
let serve: Command;
const pointers = new Map<string, string>();
forSuite(() => project);

beforeAll(async () => {
  hosts = await PlainHosts.create([...NAMED, "instance", "successor"]);
  const join = { addresses: `${hosts.address("instance")}/30`, forgetAfter: "1s" };
  const cluster = {
    boot: { secrets: "server", address: hosts.gateway },
    components: { controllerManager: { flags: { "node-monitor-grace-period": "30s" } } },
    machines: NAMED.map((name) => hosts.machine(name, CONTROLLERS.includes(name) ? "control-plane" : "worker")),
    pools: [
      { name: "spot", role: "worker", count: 1, join, labels: { kind: "spot" }, taints: "spot:PreferNoSchedule" },
    ],
  };
  project = new Project(cluster, hosts);
  await closeSsh(hosts, ...hosts.names);
  serve = await project.start("serve");
  await serve.prints(/Listening/);
});

async function powerOn(name: string, subject = name): Promise<void> {
  pointers.set(name, await project.must("token", "create", subject));
  await firstBoot(hosts, name, String(pointers.get(name)));
}

const status = async (): Promise<ClusterStatus> => JSON.parse(await project.must("status", "--json"));
const nodes = async (...args: string[]): Promise<string[]> =>
  (await project.kubectl("get", "nodes", "--no-headers", ...args)).split("\n").filter(Boolean);

/** What c1's config server says to the token that a host started from, asked from the gateway. */
async function askController(name: string, path: string): Promise<string> {
  const { ca, token } = readPointer(String(pointers.get(name)));
  const script = `const { url, ca, token } = JSON.parse(fs.readFileSync(0));
    https.get(url, { ca, headers: { authorization: "Bearer " + token } }, (answer) => {
      process.stdout.write(answer.statusCode + " ");
      answer.pipe(process.stdout);
    })`;
  const url = `https://${hosts.address("c1")}:22623${path}`;
  return project.spawn([process.execPath, "-e", script], JSON.stringify({ url, ca, token })).succeeds();
}

test("one controller alone waits for etcd, and `status` says so with no SSH", async () => {
  await powerOn("c1");
  await serve.prints(/c1: waiting for etcd/);
  expect((await status()).problems.join("\n")).toMatch(/c1: its bootstrap .*waiting for etcd/);
});

test("it resumes after a power cut, and with the others becomes a cluster", async () => {
  await hosts.powerOff("c1");
  const resumed = hosts.powerOn("c1").then(() => closeSsh(hosts, "c1"));
  await Promise.all([resumed, ...FIRST.slice(1).map((name) => powerOn(name))]);
  for (const name of FIRST) await untilDone(hosts, name);
  await serve.prints(/its signer has stopped[\s\S]*The control plane is up/);
  expect((await nodes()).map((line) => line.split(/\s+/, 2))).toEqual(FIRST.map((name) => [name, "Ready"]));
  expect(await hosts.sh("c1", `ls ${BOOT_PATHS.directory}`)).toBe("stage.json\n");
});

test("with `serve` stopped, a named worker and a pool's instance join through the controllers", async () => {
  expect((await serve.kill("SIGINT")).code).toBe(0);
  await Promise.all([powerOn("w2"), powerOn("instance", "spot")]);
  for (const name of ["w2", "instance"]) await untilDone(hosts, name);
  expect((await nodes()).filter((line) => / Ready /.test(line))).toHaveLength(6);

  const shape = "custom-columns=A:.metadata.name,B:.spec.podCIDR,C:.spec.taints[*].key";
  const [name, range] = await eventually(async () => {
    const columns = String(await nodes("-l", "kind=spot,bootkeel/pool=spot", "-o", shape)).split(/\s+/);
    expect(columns).toEqual([expect.stringMatching(/^spot-[\da-f]{10}$/), "10.244.5.0/24", "spot"]);
    return columns;
  }, 20);
  expect(await hosts.sh("w1", `ip route show ${range}`)).toContain(`via ${hosts.address("instance")}`);
  expect(await hosts.sh("instance", "ip route show 10.244.3.0/24")).toContain(`via ${hosts.address("w1")}`);
  await eventually(() => project.kubectl("get", "--raw", `/api/v1/nodes/${name}/proxy/healthz`));
  for (const host of hosts.names) expect(await hosts.sh(host, "journalctl -u ssh -o cat")).not.toContain("Accepted");
});

test("controllers refuse a spent token, a stranger's address and a revoked token", async () => {
  expect(await askController("w2", "/config/worker")).toMatch(/^401 .*has joined/);
  expect(await askController("c2", "/setup")).toMatch(/^401 .*has joined/);
  expect(await askController("instance", "/config/control-plane")).toMatch(/^403 /);
  expect(await askController("instance", "/setup")).toMatch(/^403 .*not among the addresses of the pool spot/);
  expect(await askController("instance", "/config/spot")).toMatch(/^200 /);
  await project.must("token", "revoke", "spot", "--yes");
  await eventually(async () => expect(await askController("instance", "/config/spot")).toMatch(/^401 .*revoked/));
});

test("the boot unit does nothing once it is done", async () => {
  const again = `systemctl restart ${BOOT_UNIT}; systemctl show -P ConditionResult ${BOOT_UNIT}`;
  expect(await hosts.sh("w1", again)).toBe("no\n");
  expect(await stageOn(hosts, "w1")).toEqual({ stage: "done" });
});

test("over SSH the cluster is healthy, and of what runs `apply` would restart only etcd", async () => {
  await openSsh(hosts, ...NAMED);
  // A kubelet that registers its own Node makes its Lease only at its next try, ten seconds later.
  const leases = () => project.kubectl("get", "leases", "--namespace=kube-node-lease", "-o", "name");
  await eventually(async () => expect((await leases()).match(/^lease/gm)).toHaveLength(6), 20);
  // A worker is done once its Node is Ready. A kubelet that has not yet listed Services starts kube-proxy 10 s later.
  await project.kubectl("-n", "kube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=40s");
  const seen = await status();
  expect(seen.problems).toEqual([]);
  expect([seen.machines.length, seen.etcd.length]).toEqual([6, 3]);
  const { steps } = JSON.parse(await project.must("plan", "--json")) as { steps: { summary: string }[] };
  const restarts = steps.flatMap(({ summary }) => summary.match(/\b(?:re)?start [^:;]+/g) ?? []);
  expect(restarts).toEqual(CONTROLLERS.map(() => "restart etcd"));
});

test("the Node of an instance that is gone is deleted once another has taken its place", async () => {
  const instances = () => nodes("-l", "bootkeel/pool=spot", "-o", "name");
  const [gone] = await instances();
  await hosts.powerOff("instance");
  await powerOn("successor", "spot");
  await untilDone(hosts, "successor");
  await eventually(async () => expect(await instances()).toEqual([expect.not.stringContaining(String(gone))]), 150);
});
