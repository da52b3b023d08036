import { beforeAll, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { Command } from "../harness/command.ts";
import { firewallTree } from "../harness/firewalls.ts";
import { eventually, forSuite, PlainHosts, Project } from "../harness/index.ts";
import { changeTree } from "../harness/trees.ts";

// c1 has firewalld and c2 has ufw. w1 has neither, and the FORWARD policy that Docker sets.
type Name = "c1" | "c2" | "w1";
const RULES = {
  c1: "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones; firewall-cmd --get-policies",
  c2: "ufw show added",
  w1: "iptables -S FORWARD",
};
const VIP = "172.31.0.100";

let hosts: PlainHosts;
let project: Project;
const before: Record<string, string> = {};
forSuite(() => project);

function cluster(...names: Name[]): JsonObject {
  return {
    machines: names.map((name) => hosts.machine(name, name === "w1" ? "worker" : "control-plane")),
    controlPlane: { vip: VIP },
    network: { encapsulation: "vxlan" },
    rollout: { patience: "1m" },
  };
}

/** Those of the ports that take a connection from a host, or from the gateway, which is no machine of the cluster. */
async function openPorts(from: Name | "outside", to: Name): Promise<string> {
  const script = `for port in 2379 2380 6443 10250; do
    if timeout 2 bash -c "exec 3<>/dev/tcp/${hosts.address(to)}/$port" 2>/dev/null; then echo $port; fi; done | xargs`;
  const said =
    from === "outside" ? new Command(hosts.onNetwork(["sh", "-c", script])).succeeds() : hosts.sh(from, script);
  return (await said).trim();
}

beforeAll(async () => {
  const tree = await firewallTree();
  hosts = await PlainHosts.create(["c1", "c2", "w1"]);
  project = new Project(cluster("c1", "w1"), hosts);
  await changeTree(hosts, ["c1", "c2"], tree);
  await Promise.all([
    hosts.sh(
      "c1",
      "systemctl -q enable --now firewalld; firewall-cmd -q --permanent --add-port=8443/tcp; firewall-cmd -q --reload",
    ),
    hosts.sh("c2", "ufw allow 22/tcp; ufw allow 6443/tcp; ufw logging off; ufw --force enable"),
    hosts.sh("w1", "iptables -P FORWARD DROP"),
  ]);
  for (const [name, script] of Object.entries(RULES)) before[name] = await hosts.sh(name, script);
  await project.apply();
});

test("a controller joins through the firewalls, and the cluster works", async () => {
  project.write(cluster("c1", "c2", "w1"));
  await project.apply();
  await project.must("check");
});

test.each(["c1", "c2"] as const)("%s opens each port only to those who need it", async (name) => {
  expect(await openPorts("outside", name)).toBe("6443");
  expect(await openPorts("w1", name)).toBe("6443");
  expect(await openPorts(name === "c1" ? "c2" : "c1", name)).toBe("2379 2380 6443 10250");
});

test("the controllers hear each other's VRRP, so only one holds the VIP", async () => {
  const held = await Promise.all(["c1", "c2"].map((name) => hosts.sh(name, `ip -o address show to ${VIP}`)));
  expect(held.filter(Boolean)).toHaveLength(1);
});

test("the rules for any source that Bootkeel 0.1.0 made are taken away", async () => {
  const record = (words: string): string =>
    `echo " '${words.replaceAll(" ", "' '")}'" >>/opt/bootkeel/undo.v1/firewall`;
  const ports = ["10250/tcp", "4789/udp", "2379/tcp"];
  const firewalld = [...ports.map((port) => `port=${port}`), "protocol=vrrp"].flatMap((rule) => [
    record(`firewall-cmd -q --permanent --zone=public --remove-${rule}`),
    `firewall-cmd -q --permanent --add-${rule}`,
  ]);
  const ufw = ports.flatMap((port) => [record(`ufw delete allow ${port}`), `ufw allow ${port}`]);
  await Promise.all(
    (
      [
        ["c1", [...firewalld, "firewall-cmd -q --reload"]],
        ["c2", ufw],
      ] as const
    ).map(async ([name, lines]) => {
      const narrow = await hosts.sh(name, RULES[name]);
      await hosts.sh(name, ["systemctl stop bootkeel-agent", ...lines].join("\n"));
      expect(await openPorts("outside", name)).toBe("2379 6443 10250");
      await hosts.sh(name, "systemctl start bootkeel-agent");
      await eventually(async () => expect(await hosts.sh(name, RULES[name])).toBe(narrow), 45);
      expect(await openPorts("outside", name)).toBe("6443");
    }),
  );
});

test("a machine that leaves loses its openings, and gets its own rules back", async () => {
  for (const name of ["c1", "c2"] as const) expect(await hosts.sh(name, RULES[name])).toContain(hosts.address("w1"));
  project.write(cluster("c1", "c2"));
  await project.apply("--allow-remove", "w1");
  for (const name of ["c1", "c2"] as const) {
    await eventually(async () => expect(await hosts.sh(name, RULES[name])).not.toContain(hosts.address("w1")), 30);
  }
  expect(await hosts.sh("w1", RULES.w1)).toBe(before.w1);
});

test("destroy leaves each firewall as it was, with the user's own rules", async () => {
  await project.must("destroy", "--yes");
  for (const [name, script] of Object.entries(RULES)) expect(await hosts.sh(name, script)).toBe(before[name]);
});
