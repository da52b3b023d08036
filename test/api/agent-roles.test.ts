import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { readBackup } from "../../src/backup/archive.ts";
import { backupName } from "../../src/backup/names.ts";
import { parseReport, REPORT_FILE, type ScheduleReport } from "../../src/backup/report.ts";
import { Bucket } from "../../src/backup/s3.ts";
import { bundledCode } from "../../src/base/assets.ts";
import type { CertificateSigningRequest, Node } from "../../src/kube/types.ts";
import { environmentProxies } from "../../src/release/remote/route.ts";
import type { AgentConfig } from "../../src/render/agent-config.ts";
import { balancerBackends } from "../../src/render/components/balancer-backends.ts";
import type { Context } from "../../src/render/context.ts";
import { INVENTORY, type InventoryEntry } from "../../src/render/inventory.ts";
import { SUBJECTS } from "../../src/render/leaves.ts";
import { systemObject } from "../../src/render/manifests/objects.ts";
import { rbac } from "../../src/render/manifests/rbac.ts";
import { type BareApi, freePort, kill, startBareApi } from "../harness/bare-api.ts";
import { condaPrograms } from "../harness/conda.ts";
import { Namespace } from "../harness/namespace.ts";

const SOON = { timeout: 60_000 };
const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
let api: BareApi;
let agentPath: string;

function machine(name: string, n: number, fields: Partial<InventoryEntry> = {}): InventoryEntry {
  const role = name.startsWith("c") ? "control-plane" : "worker";
  return {
    name,
    role,
    addresses: [`192.0.2.${n}`],
    podRanges: [`10.244.${n}.0/24`],
    labels: {},
    taints: [],
    ...fields,
  };
}
const [c1, w1] = [machine("c1", 11), machine("w1", 21)];

function publish(...machines: InventoryEntry[]): Promise<unknown> {
  const data = { [INVENTORY.key]: JSON.stringify({ version: 1, machines }) };
  return api.admin.apply(systemObject("v1", "ConfigMap", INVENTORY.name, { data }));
}

beforeAll(async () => {
  api = await startBareApi();
  agentPath = join(api.directory, "agent.js");
  await writeFile(agentPath, await bundledCode("agent.js"));
  for (const object of rbac({ credentials: { adminUser: "admin" } } as Context)) await api.admin.apply(object);
  await publish(c1, w1);
});
afterAll(() => api?.stop());

/** A folder with an agent's configuration, which also serves as its state folder, and the command that runs it. */
async function configure(name: string, roles: Partial<AgentConfig>): Promise<{ folder: string; command: string[] }> {
  const folder = join(api.directory, name);
  await mkdir(folder);
  const config: AgentConfig = {
    version: 1,
    machine: "c1",
    addresses: c1.addresses,
    api: { server: `https://127.0.0.1:${api.port}`, ca: api.caPath },
    reader: await api.identity(`bootkeel:agent:${name}`, SUBJECTS.agents),
    balancer: { backends: join(folder, "backends.cfg") },
    ...roles,
  };
  await writeFile(config.balancer.backends, balancerBackends(c1.addresses));
  await writeFile(join(folder, "agent.json"), JSON.stringify(config));
  return { folder, command: [process.execPath, agentPath, "--config", join(folder, "agent.json"), "--state", folder] };
}

/** In a process namespace of its own, so that the agent can see and signal only what the test starts. */
function run(command: readonly string[]): ChildProcess {
  const args = ["--pdeathsig", "KILL", "unshare", "--pid", "--mount-proc", "--kill-child", ...command];
  const child = spawn("setpriv", args, { env: { PATH: process.env.PATH }, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  onTestFinished(({ task }) => {
    if (task.result?.state === "fail") console.error(log);
    return kill(child);
  });
  return child;
}

async function askAs(node: string, subject: string, names?: string): Promise<() => Promise<string[] | undefined>> {
  const key = [
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:P-256",
    "-nodes",
    "-keyout",
    join(api.directory, "asked.key"),
  ];
  const extensions = names ? ["-addext", `subjectAltName=${names}`] : [];
  const request = execFileSync(
    "openssl",
    ["req", "-new", ...key, "-subj", `/O=system:nodes/CN=system:node:${subject}`, ...extensions],
    { stdio: "pipe" },
  );
  const spec = {
    request: request.toString("base64"),
    signerName: `kubernetes.io/${names ? "kubelet-serving" : "kube-apiserver-client-kubelet"}`,
    usages: ["digital signature", names ? "server auth" : "client auth"],
  };
  const kubelet = await api.client(`system:node:${node}`, ["system:nodes"]);
  const { metadata } = await kubelet.request<CertificateSigningRequest>("POST", REQUESTS, {
    body: { metadata: { generateName: "csr-" }, spec },
  });
  return async () =>
    (await api.admin.get<CertificateSigningRequest>(`${REQUESTS}/${metadata.name}`))?.status?.conditions?.map(
      ({ type }) => type,
    );
}

test("three approvers give each request one answer, and a machine waits until it is listed", async () => {
  const approver = await api.identity(SUBJECTS.approver);
  for (const name of ["first", "second", "third"]) run((await configure(name, { approver })).command);
  const unlisted = await askAs("w2", "w2", "DNS:w2,IP:192.0.2.22");

  await expect.poll(await askAs("w1", "w1", "DNS:w1,IP:192.0.2.21"), SOON).toEqual(["Approved"]);
  await expect.poll(await askAs("w1", "w1"), SOON).toEqual(["Approved"]);
  await expect.poll(await askAs("w1", "w1", "DNS:w1,IP:192.0.2.11"), SOON).toEqual(["Denied"]);
  await expect.poll(await askAs("w1", "c1"), SOON).toEqual(["Denied"]);

  expect(await unlisted()).toBeUndefined();
  await publish(c1, w1, machine("w2", 22));
  await expect.poll(unlisted, SOON).toEqual(["Approved"]);
});

test("a Node gets its labels, taints and range, loses those withdrawn, and keeps other people's", async () => {
  await publish(c1, { ...w1, labels: { rack: "a" }, taints: ["dedicated=db:NoSchedule"] });
  run((await configure("nodes", { nodes: await api.identity(SUBJECTS.nodes) })).command);
  await api.admin.apply({ apiVersion: "v1", kind: "Node", metadata: { name: "w1", labels: { theirs: "1" } } });
  const shape = async (): Promise<unknown> => {
    const node = await api.admin.get<Node>("/api/v1/nodes/w1");
    return [node?.metadata.labels, node?.spec?.taints?.map(({ key }) => key), node?.spec?.podCIDRs];
  };
  const notReady = "node.kubernetes.io/not-ready";
  await expect.poll(shape, SOON).toEqual([{ theirs: "1", rack: "a" }, [notReady, "dedicated"], w1.podRanges]);
  await publish(c1, w1);
  await expect.poll(shape, SOON).toEqual([{ theirs: "1" }, [notReady], w1.podRanges]);
});

test("a new controller reaches the back ends file, and only the balancer's master is told", async () => {
  const { folder, command } = await configure("balancer", {});
  const placeholder = (name: string): string =>
    `BOOTKEEL_CONFIG=balancer:1 sh -c 'trap "echo ${name} >> signalled" USR2; touch ${name}; while :; do sleep 0.1; done' &
     until [ -e ${name} ]; do sleep 0.1; done`;
  run([
    "sh",
    "-c",
    `cd "$0"; touch signalled\n${placeholder("master")}\n${placeholder("worker")}\nexec "$@"`,
    folder,
    ...command,
  ]);
  await publish(c1, machine("c2", 12), w1);
  await expect.poll(() => readFile(join(folder, "signalled"), "utf8").catch(() => ""), SOON).toBe("master\n");
  expect(await readFile(join(folder, "backends.cfg"), "utf8")).toBe(balancerBackends(["192.0.2.11", "192.0.2.12"]));
  await publish(c1, w1);
});

test("after a reboot, routes and masquerading return while the API is down, and outlast the agent", async () => {
  const { folder, command } = await configure("rebooted", {});
  const before = run(command);
  await vi.waitFor(() => readFile(join(folder, "inventory.json")), SOON);
  await kill(before);

  const host = await Namespace.create();
  onTestFinished(() => host.destroy());
  await host.sh("ip link add eth0 up type bridge; ip address add 192.0.2.11/24 dev eth0");
  const network = { podRanges: c1.podRanges, clusterRanges: ["10.244.0.0/16"], encapsulation: "auto", mtu: 1450 };
  const path = join(folder, "agent.json");
  await writeFile(path, JSON.stringify({ ...JSON.parse(await readFile(path, "utf8")), network }));
  const after = host.spawn(command);
  const state = (): Promise<string> => host.sh("ip route; nft list ruleset");
  const standing = /10\.244\.21\.0\/24 via 192\.0\.2\.21.*masquerade/s;
  await expect.poll(state, SOON).toMatch(standing);
  await kill(after);
  expect(await state()).toMatch(standing);
});

test("scheduled backups reach the disk and S3, are thinned to `keep`, and report a missing bucket", async () => {
  const endpoint = `http://127.0.0.1:${await freePort()}`;
  run([
    join(await condaPrograms("moto=5.1", "flask", "flask-cors"), "moto_server"),
    "-H",
    "127.0.0.1",
    "-p",
    new URL(endpoint).port,
  ]);
  await vi.waitFor(() => fetch(endpoint), SOON);

  const identity = await generateX25519Identity();
  const series = { cluster: "prod", clusterId: "0123456789abcdef", machine: "c1" };
  const s3 = {
    version: 1,
    bucket: "backups",
    prefix: "k8s/",
    region: "us-east-1",
    endpoint,
    accessKeyID: "test",
    secretAccessKey: "test",
  };
  const saved = async (name: string, text: string): Promise<string> => {
    await writeFile(join(api.directory, name), text);
    return join(api.directory, name);
  };
  const state = JSON.stringify({
    version: 1,
    name: "prod",
    clusterId: series.clusterId,
    recipients: [await identityToRecipient(identity)],
    record: { machines: [], podRanges: {} },
  });
  const directory = join(api.directory, "backups");
  const { folder, command } = await configure("scheduled", {
    backup: {
      everyMs: 1000,
      keep: 2,
      directory,
      etcd: {
        ...(await api.identity("backup")),
        ca: api.caPath,
        endpoints: [await freePort(), api.etcdPort].map((port) => `https://127.0.0.1:${port}`),
      },
      files: {
        state: await saved("state", state),
        clusterFile: await saved("cluster.yaml", "name: prod\n"),
        lock: await saved("lock", ""),
      },
      s3: await saved("s3.json", JSON.stringify(s3)),
    },
  });
  const agent = run(command);
  const report = async (): Promise<ScheduleReport> =>
    parseReport(await readFile(join(folder, REPORT_FILE), "utf8").catch(() => undefined));
  await expect.poll(report, SOON).toEqual({ version: 1, failure: expect.stringContaining("NoSuchBucket") });

  await fetch(`${endpoint}/backups`, { method: "PUT" });
  const bucket = new Bucket(s3, environmentProxies({}));
  const names = async (start = ""): Promise<string[]> => (await bucket.list(start)).map(({ name }) => name);
  onTestFinished(() => bucket.close());
  const old = backupName(series, new Date(0));
  const otherController = backupName({ ...series, machine: "c2" }, new Date(0));
  for (const name of [old, otherController]) await bucket.upload(name, api.caPath);
  await expect.poll(() => names(), SOON).not.toContain(old);
  await expect.poll(report, SOON).toEqual({ version: 1, takenAt: expect.any(String) });
  await vi.waitFor(async () => {
    const onDisk = (await readdir(directory)).sort();
    expect(onDisk).toHaveLength(2);
    expect(await names()).toEqual([...onDisk, otherController]);
  }, SOON);
  await kill(agent);

  const newest = (await names("prod-01234567-c1-")).at(-1);
  const authorization = "AWS4-HMAC-SHA256 Credential=test/20250101/us-east-1/s3/aws4_request";
  const download = await fetch(`${endpoint}/backups/k8s/${newest}`, { headers: { authorization } });
  await writeFile(join(folder, "download"), Buffer.from(await download.arrayBuffer()));
  expect(await readBackup(join(folder, "download"), [identity], join(folder, "etcd.db"))).toMatchObject({ state });
  expect(await readFile(join(folder, "etcd.db"), "latin1")).toContain(
    `/registry/configmaps/kube-system/${INVENTORY.name}`,
  );
});
