import { beforeAll, expect, test } from "vitest";
import { eventually, forSuite, PlainHosts, Project } from "../harness/index.ts";
import { makeAuthority, ownAuthority, P256 } from "../harness/own-authority.ts";
import { CONTAINERD_STATE, installContainerd } from "../harness/own-containerd.ts";

const VIP = "172.31.0.100";
const CONTROLLERS = ["c1", "c2", "c3"];

let hosts: PlainHosts;
let project: Project;
let ownContainerd: string;
forSuite(() => project);
beforeAll(async () => {
  hosts = await PlainHosts.create(CONTROLLERS);
  const machines = CONTROLLERS.map((name) => hosts.machine(name, "control-plane"));
  const groups = { own: { containerd: { use: "existing" } } };
  const grouped = machines.map((machine) => (machine.name === "c3" ? { ...machine, group: "own" } : machine));
  // The VIP follows the balancer's health check, which must accept an intermediate CA.
  const security = { authorities: { kubernetes: ownAuthority("own") } };
  project = new Project({ machines: grouped, groups, security, controlPlane: { vip: VIP } }, hosts);
  await makeAuthority(project.directory, "parent");
  await makeAuthority(project.directory, "own", P256, "parent");
  ownContainerd = await installContainerd(project, "c3");
  await project.apply();
});

async function soleHolder(): Promise<string> {
  const held = await Promise.all(CONTROLLERS.map((name) => hosts.sh(name, `ip -o addr show to ${VIP}`)));
  const holders = CONTROLLERS.filter((_, index) => held[index] !== "");
  expect(holders).toHaveLength(1);
  return String(holders[0]);
}

const readyz = (): Promise<string> => project.kubectl("get", "--raw=/readyz", "--request-timeout=1s");

test("the kubeconfig names the VIP, which works when apply returns and is no machine's own address", async () => {
  expect(await project.kubectl("config", "view", "-o=jsonpath={.clusters[*].cluster.server}")).toBe(
    `https://${VIP}:6443`,
  );
  const addresses = await project.kubectl("get", "nodes", "-o=jsonpath={..addresses[?(@.type=='InternalIP')].address}");
  expect(addresses.split(" ")).toEqual(CONTROLLERS.map((name) => hosts.address(name)));
  expect((await project.bootkeel("plan", "--exit-code")).code).toBe(0);
});

test("a machine's own containerd runs its pods, and is neither reconfigured nor restarted", async () => {
  expect(await hosts.sh("c3", CONTAINERD_STATE)).toBe(ownContainerd);
  const overrides = JSON.stringify({ spec: { nodeName: "c3" } });
  const image = await project.kubectl(
    "get",
    "pod",
    "keepalived-c1",
    "-n=kube-system",
    "-o=jsonpath={.spec.containers[1].image}",
  );
  await project.kubectl(
    "run",
    "sleeper",
    `--image=${image}`,
    `--overrides=${overrides}`,
    "--command",
    "--",
    "sleep",
    "1000",
  );
  await project.kubectl("wait", "--for=condition=Ready", "pod/sleeper");
});

test("the VIP leaves a controller whose API server stops answering", async () => {
  const holder = await eventually(soleHolder);
  const pid = await hosts.sh(holder, "pidof kube-apiserver");
  await hosts.sh(holder, `kill -STOP ${pid}`);
  await eventually(async () => expect(await soleHolder()).not.toBe(holder));
  await eventually(readyz);
  await hosts.sh(holder, `kill -CONT ${pid}`);
});

test("with the VIP's holder powered off, the same kubeconfig works again within 10 s", async () => {
  const isReady = "curl -sf --cacert /etc/kubernetes/pki/ca.crt https://127.0.0.1:6443/readyz";
  for (const name of CONTROLLERS) await eventually(() => hosts.sh(name, isReady));
  const holder = await eventually(soleHolder);
  const start = performance.now();
  await hosts.powerOff(holder);
  await eventually(() => project.kubectl("get", "nodes", "--request-timeout=2s"));
  expect(performance.now() - start).toBeLessThan(10_000);
  await eventually(() =>
    project.kubectlApply({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "after-the-cut" } }),
  );
});
