import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EXTERNAL_ETCD, startExternalEtcd } from "../harness/external-etcd.ts";
import { eventually, forTest, Project } from "../harness/index.ts";
import { expectLogsAndPortForward, expectTraffic, readyNodes, startWorkload } from "../harness/workload.ts";

test("dual stack, across two subnets, with etcd on a machine of its own", async () => {
  const project = forTest(
    new Project({
      platform: {
        type: "sandbox",
        sandbox: { subnets: ["172.30.0.0/24", "172.30.1.0/24", "fd30::/64", "fd30:1::/64"] },
      },
      network: { podCIDR: ["10.244.0.0/16", "fd44::/56"] },
      machines: [
        { name: "c1", role: "control-plane", address: ["172.30.0.11", "fd30::11"] },
        { name: "e1", role: "etcd", address: ["172.30.0.12", "fd30::12"] },
        { name: "w1", role: "worker", address: ["172.30.0.21", "fd30::21"] },
        { name: "w2", role: "worker", address: ["172.30.1.22", "fd30:1::22"] },
      ],
    }),
  );
  await project.apply();
  expect(await readyNodes(project)).toEqual(["c1", "e1", "w1", "w2"]);
  expect((await project.hosts.exec("c1", "pgrep -x etcd")).code).toBe(1);
  await project.hosts.sh("e1", "pgrep -x etcd");

  await startWorkload(project, "w1", "w2");
  expect(await project.hosts.sh("w1", "ip route; ip -6 route")).toMatch(/dev bootkeel-vx[\s\S]*dev bootkeel-vx/);
  await expectTraffic(project);
  const [v4, v6] = JSON.parse(await project.kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIPs}"));
  await expectTraffic(project, v4);
  await expectTraffic(project, `[${v6}]`);
  await expectLogsAndPortForward(project);
  await project.must("plan", "--exit-code");
});

test("IPv6 alone, with RSA keys", async () => {
  const project = forTest(
    new Project({
      network: { podCIDR: "fd44::/56" },
      security: { keyAlgorithm: "rsa" },
      machines: [
        { name: "c1", role: "control-plane" },
        { name: "w1", role: "worker", labels: { rack: "a" } },
        { name: "w2", role: "worker" },
      ],
    }),
  );
  await project.apply();
  expect(await readyNodes(project, "--selector=rack=a")).toEqual(["w1"]);
  expect(await project.hosts.sh("c1", "openssl x509 -noout -text < /etc/kubernetes/pki/apiserver.crt")).toContain(
    "rsaEncryption",
  );
  await startWorkload(project, "w1", "w2");
  await expectTraffic(project);
  await expectLogsAndPortForward(project);
});

test("the user's own etcd", async () => {
  const machines = [
    { name: "c1", role: "control-plane" },
    { name: "w1", role: "worker" },
    { name: "w2", role: "worker" },
  ];
  const project = forTest(new Project({ machines, etcd: { external: EXTERNAL_ETCD } }));
  const data = await startExternalEtcd(project);
  await project.apply();
  expect(await readyNodes(project)).toEqual(["c1", "w1", "w2"]);
  expect((await project.hosts.exec("c1", "pgrep -x etcd")).code).toBe(1);
  await startWorkload(project, "w1", "w2");
  await expectTraffic(project);
  await expectLogsAndPortForward(project);
  await eventually(() =>
    expect(readFileSync(join(data, "member/snap/db"), "latin1")).toContain("/registry/deployments/default/web"),
  );
  await project.must("plan", "--exit-code");
});

test("a pod network of the user's own", async () => {
  const project = forTest(
    new Project({ network: { provider: "none" }, machines: [{ name: "c1", role: "control-plane" }] }),
  );
  expect((await project.apply()).stderr).toContain("pod network");
  expect(await readyNodes(project)).toEqual([]);
  await project.must("plan", "--exit-code");

  const subnet = await project.kubectl("get", "node", "c1", "-o", "jsonpath={.spec.podCIDR}");
  const ipam = { type: "host-local", subnet, routes: [{ dst: "0.0.0.0/0" }] };
  const own = JSON.stringify({
    cniVersion: "1.0.0",
    name: "own",
    plugins: [{ type: "bridge", bridge: "own0", isGateway: true, ipam }],
  });
  await project.hosts.writeFile("c1", "/etc/cni/net.d/20-own.conflist", own);
  await eventually(async () => expect(await readyNodes(project)).toEqual(["c1"]));
  await startWorkload(project, "c1", "c1");
  await expectTraffic(project);
  await project.must("plan", "--exit-code");
});

test("an IPv6 VIP that is added to a running cluster", async () => {
  const vip = "fd30::100";
  const names = ["c1", "c2", "c3"];
  const file = {
    platform: { type: "sandbox", sandbox: { subnets: ["fd30::/64"] } },
    network: { podCIDR: "fd44::/56" },
    machines: names.map((name) => ({ name, role: "control-plane" })),
  };
  const project = forTest(new Project(file));
  await project.apply();
  project.write({ ...file, controlPlane: { vip } });
  await project.apply();

  const askVip = (from: string) =>
    project.hosts.sh(from, `curl -sS --max-time 2 --cacert /etc/kubernetes/pki/ca.crt 'https://[${vip}]:6443/readyz'`);
  for (const name of names) expect(await askVip(name)).toBe("ok");
  const held = await Promise.all(names.map((name) => project.hosts.sh(name, `ip -o addr show to ${vip}`)));
  const holders = names.filter((_, index) => held[index] !== "");
  expect(holders).toHaveLength(1);
  await project.must("plan", "--exit-code");

  await project.hosts.powerOff(...holders);
  for (const name of names.filter((each) => !holders.includes(each))) {
    await eventually(async () => expect(await askVip(name)).toBe("ok"));
  }
});
