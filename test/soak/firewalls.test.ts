import { beforeAll, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { FIREWALLD, openPorts, UFW } from "../harness/firewalls.ts";
import { eventually, forSuite, PlainHosts, Project } from "../harness/index.ts";
import { changeTree, treeWith } from "../harness/trees.ts";

// c1 has firewalld and c2 has ufw. w1 has neither, and the FORWARD policy that Docker sets.
type Name = "c1" | "c2" | "w1";
const FIREWALLS = { c1: FIREWALLD, c2: UFW };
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

beforeAll(async () => {
  hosts = await PlainHosts.create(["c1", "c2", "w1"]);
  project = new Project(cluster("c1", "w1"), hosts);
  for (const [name, { packages, enable, rules }] of Object.entries(FIREWALLS)) {
    await changeTree(hosts, [name], await treeWith(...packages));
    await hosts.sh(name, `systemctl is-system-running --wait || true\n${enable}`);
    before[name] = await hosts.sh(name, rules);
  }
  await hosts.sh("w1", "iptables -P FORWARD DROP");
  await project.apply();
});

test("a controller joins through the firewalls, and the cluster works", async () => {
  project.write(cluster("c1", "c2", "w1"));
  await project.apply();
  await project.must("check");
});

test.each(["c1", "c2"] as const)("%s opens each port only to those who need it", async (name) => {
  expect(await openPorts(hosts, "outside", name)).toBe("6443");
  expect(await openPorts(hosts, "w1", name)).toBe("6443");
  expect(await openPorts(hosts, name === "c1" ? "c2" : "c1", name)).toBe("2379 2380 6443 10250");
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
      const narrow = await hosts.sh(name, FIREWALLS[name].rules);
      await hosts.sh(name, ["systemctl stop bootkeel-agent", ...lines].join("\n"));
      expect(await openPorts(hosts, "outside", name)).toBe("2379 6443 10250");
      await hosts.sh(name, "systemctl start bootkeel-agent");
      await eventually(async () => expect(await hosts.sh(name, FIREWALLS[name].rules)).toBe(narrow), 45);
      expect(await openPorts(hosts, "outside", name)).toBe("6443");
    }),
  );
});

test("a machine that leaves loses its openings, and gets its own rules back", async () => {
  for (const name of ["c1", "c2"] as const)
    expect(await hosts.sh(name, FIREWALLS[name].rules)).toContain(hosts.address("w1"));
  project.write(cluster("c1", "c2"));
  await project.apply("--allow-remove", "w1");
  for (const name of ["c1", "c2"] as const) {
    await eventually(
      async () => expect(await hosts.sh(name, FIREWALLS[name].rules)).not.toContain(hosts.address("w1")),
      30,
    );
  }
  expect(await hosts.sh("w1", "iptables -S FORWARD")).toBe("-P FORWARD DROP\n");
});

test("destroy leaves each firewall as it was, with the user's own rules", async () => {
  await project.must("destroy", "--yes");
  for (const [name, { rules }] of Object.entries(FIREWALLS)) expect(await hosts.sh(name, rules)).toBe(before[name]);
});
