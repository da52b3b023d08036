import { beforeAll, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { failuresOf } from "../harness/failures.ts";
import { forSuite, PlainHosts, Project } from "../harness/index.ts";

let hosts: PlainHosts;
let project: Project;
let machines: JsonObject[];
forSuite(() => project);
beforeAll(async () => {
  hosts = await PlainHosts.create(["c1", "c2", "w1"]);
  machines = [
    hosts.machine("c1", "control-plane"),
    hosts.machine("c2", "control-plane"),
    hosts.machine("w1", "worker"),
  ];
  project = new Project({ machines }, hosts);
});

const filter = (rule: string): string =>
  `nft 'add table ip test; add chain ip test in { type filter hook input priority 0; }; add rule ip test in ${rule}'`;

test("every fault of every machine is in one report, with its cause and its fix, and nothing is written", async () => {
  project.write({ machines, etcd: { mount: "/srv", dataDir: "/srv/etcd" } });
  await hosts.sh(
    "c1",
    `systemd-run -q socat TCP-LISTEN:6443,fork /dev/null
    mount -t tmpfs -o size=2g tmpfs /srv
    mount -t tmpfs -o noexec,size=2g tmpfs /opt
    mkdir -p /etc/cni/net.d; touch /etc/cni/net.d/05-other.conflist
    ${filter("tcp dport 2379 reject")}`,
  );
  await hosts.sh(
    "c2",
    `${filter("tcp dport 2380 drop")}
    mkdir -p /etc/kubernetes; touch /etc/kubernetes/admin.conf
    echo nameserver 127.0.0.53 >/etc/resolv.conf
    # A host cannot set the clock that it shares, so its date program is made to lie.
    printf '#!/bin/sh\nexec /usr/bin/date -d "+10 minutes" "$@"' >/usr/local/bin/date; chmod +x /usr/local/bin/date`,
  );
  await hosts.writeFile("w1", "/run/cloned-id", await hosts.sh("c1", "cat /etc/machine-id"));
  await hosts.sh(
    "w1",
    `mount --bind /run/cloned-id /etc/machine-id
    mkdir -p /var/lib/containerd; mount -t tmpfs -o size=8m tmpfs /var/lib/containerd
    ${filter(`ip saddr ${hosts.address("c2")} meta length gt 1450 drop`)}`,
  );

  const failures = await failuresOf(project, "apply", "--yes");

  const [c1, c2, w1] = ["c1", "c2", "w1"].map((name) => `${name} (${hosts.address(name)})`);
  const expected: [string, string | undefined, RegExp, RegExp][] = [
    ["ports", c1, /port 6443\/tcp, which kube-apiserver needs, is taken by socat/, /Stop and disable/],
    ["noexec", c1, /mounted noexec/, /Remount/],
    ["cni", c1, /05-other\.conflist/, /Move it out/],
    ["reach", c1, /port 2379\/tcp.* from c2[\s\S]*rejects/, /Allow 2379\/tcp/],
    ["reach", c2, /port 2380\/tcp.* from c1[\s\S]*dropped/, /Allow 2380\/tcp/],
    ["remains", c2, /\/etc\/kubernetes\/admin\.conf/, /kubeadm reset/],
    ["resolver", c2, /127\.0\.0\.53/, /resolvConf/],
    ["clock", c2, /clock is (59\d|600) s ahead/, /set-ntp/],
    ["etcd-mount", c2, /nothing is mounted at \/srv/, /fstab/],
    ["path-mtu", c2, /packets over 1450 bytes vanish on the way to w1/, /MTU .* to 1450/],
    ["machine-id", w1, /same machine id as c1/, /systemd-machine-id-setup/],
    ["disk", w1, /\/var\/lib\/containerd is too full: it has 8 MiB free/, /Free some space/],
  ];
  const wanted = expected.map(([check, where, cause, fix]) => ({
    code: `preflight.${check}`,
    where,
    cause: expect.stringMatching(cause),
    fix: expect.stringMatching(fix),
  }));
  expect(failures).toEqual(expect.arrayContaining(wanted));
  expect(failures).toHaveLength(wanted.length);
  for (const name of hosts.names) await hosts.sh(name, "test ! -e /var/lib/bootkeel");
});

test("an address that is only for logging in is refused, and the machine's own are listed", async () => {
  const [first] = machines;
  project.write({
    machines: [{ ...first, address: "172.31.0.200", ssh: { host: hosts.address("c1") } }],
    preflight: { waive: ["ports", "noexec", "cni"] },
  });
  expect(await failuresOf(project, "apply", "--yes")).toMatchObject([
    { code: "preflight.address", cause: expect.stringContaining(`eth0 has ${hosts.address("c1")}/24`) },
  ]);
});
