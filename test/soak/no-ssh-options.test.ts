import { expect, test } from "vitest";
import { closeSsh, firstBoot, openSsh, untilDone } from "../harness/blank-hosts.ts";
import { forTest, PlainHosts, Project } from "../harness/index.ts";
import { makeAuthority, ownAuthority, P256 } from "../harness/own-authority.ts";
import { expectRunBy } from "../harness/self-hosted.ts";
import { expectTraffic, readyNodes, startWorkload } from "../harness/workload.ts";

const VIP = "172.31.0.100";
const AUTHORITIES = ["root", "kubernetes", "kubelet-serving", "etcd", "front-proxy"];

test("with no SSH, a worker joins through a VIP under intermediate CAs, and `apply` then pivots", async () => {
  const hosts = await PlainHosts.create(["c1", "w1"]);
  const cluster = {
    boot: { secrets: "server", address: hosts.gateway },
    controlPlane: { vip: VIP, mode: "selfHosted" },
    security: { authorities: Object.fromEntries(AUTHORITIES.map((name) => [name, ownAuthority(name)])) },
    machines: [hosts.machine("c1", "control-plane"), hosts.machine("w1", "worker")],
  };
  const project = forTest(new Project(cluster, hosts));
  await makeAuthority(project.directory, "company");
  for (const name of AUTHORITIES) await makeAuthority(project.directory, name, P256, "company");
  await closeSsh(hosts, ...hosts.names);

  const serve = await project.start("serve");
  await serve.prints(/Listening/);
  await firstBoot(hosts, "c1", await project.must("token", "create", "c1"));
  await untilDone(hosts, "c1");
  await serve.prints(/The control plane is up/);
  await serve.kill("SIGINT");

  const pointer = await project.must("token", "create", "w1");
  expect(pointer).toContain(`https://${VIP}:22623`);
  await firstBoot(hosts, "w1", pointer);
  await untilDone(hosts, "w1");
  expect(await readyNodes(project)).toEqual(["c1", "w1"]);

  await openSsh(hosts, ...hosts.names);
  await project.apply();
  await expectRunBy(project, "c1", "hosted");
  await startWorkload(project, "w1", "w1");
  await expectTraffic(project);
  await project.must("plan", "--exit-code");
});
