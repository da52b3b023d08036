import { expect, test } from "vitest";
import { closeSsh, firstBoot, untilDone } from "../harness/blank-hosts.ts";
import { forTest, PlainHosts, Project } from "../harness/index.ts";

test("a controller sets itself up from a pointer config, and then takes in a pool's instance without `serve`", async () => {
  const hosts = await PlainHosts.create(["c1", "instance"]);
  const cluster = {
    boot: { secrets: "server", address: hosts.gateway },
    machines: [hosts.machine("c1", "control-plane")],
    pools: [{ name: "spot", role: "worker", count: 1, join: { addresses: `${hosts.address("instance")}/32` } }],
  };
  const project = forTest(new Project(cluster, hosts));
  await closeSsh(hosts, ...hosts.names);
  const serve = await project.start("serve");
  await serve.prints(/Listening/);
  await firstBoot(hosts, "c1", await project.must("token", "create", "c1"));
  await untilDone(hosts, "c1");
  expect((await serve.kill("SIGINT")).stderr).toContain("The control plane is up");

  await firstBoot(hosts, "instance", await project.must("token", "create", "spot"));
  await untilDone(hosts, "instance");
  expect(await project.kubectl("get", "nodes", "--no-headers")).toMatch(/^c1 +Ready .*\nspot-\w{10} +Ready +worker /);
  expect(await hosts.sh("c1", "ip route show 10.244.1.0/24")).toContain(`via ${hosts.address("instance")}`);
});
