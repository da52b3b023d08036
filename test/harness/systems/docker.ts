import { expect } from "vitest";
import { Command, eventually } from "../command.ts";
import { PlainHosts } from "../plain-hosts.ts";
import { changeTree, treeWith } from "../trees.ts";
import { onEach, systemOn } from "./hosts.ts";
import type { System } from "./system.ts";

const NAMES = ["c1", "w1"] as const;

/** What a host that shares its kernel must not ask for. Overlay cannot stack on overlay, so the data is in a plain folder. */
const FIT_INTO_HOST = `for unit in containerd docker; do
    mkdir /etc/systemd/system/$unit.service.d
    printf '%s\\n' '[Service]' ExecStartPre= OOMScoreAdjust=0 LimitNOFILE=1024:524288 >/etc/systemd/system/$unit.service.d/host.conf
  done
  mkdir -p /etc/docker; echo '{ "data-root": "/var/lib/containerd/docker" }' >/etc/docker/daemon.json`;

/** Docker makes FORWARD drop only if it is the one to turn forwarding on, and a host may inherit that. */
const START_SHOP = `systemctl stop docker; sysctl -qw net.ipv4.ip_forward=0; systemctl start docker
  tar -cC /usr bin/busybox | docker import - shop
  docker run -d --name shop --restart always -p 8080:80 shop /bin/busybox sh -c 'echo open >index.html; exec /bin/busybox httpd -f'`;

const SHOP = "docker inspect -f '{{.State.Status}} {{.State.StartedAt}}' shop; docker exec shop /bin/busybox true";

/** All that preflight asks of Debian's containerd. */
function containerdConfig(pause: string): string {
  return `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${pause}"
restrict_oom_score_adj = true
cni.bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
`;
}

/** Debian's Docker, with a container of its own that serves a published port. */
export async function besideDocker(): Promise<System> {
  const [tree, hosts] = await Promise.all([
    treeWith("docker.io", "docker-cli", "busybox-static"),
    PlainHosts.create(NAMES),
  ]);
  await onEach(hosts, FIT_INTO_HOST);
  await changeTree(hosts, NAMES, tree);
  const system = await systemOn(hosts, NAMES, { machineDefaults: { containerd: { use: "existing" } } });
  await onEach(hosts, START_SHOP);
  const expectServing = async (): Promise<void> => {
    for (const name of NAMES) {
      const curl = ["curl", "-sS", "--noproxy", "*", "-m", "3", `http://${hosts.address(name)}:8080/`];
      await eventually(async () => expect(await new Command(hosts.onNetwork(curl)).succeeds()).toBe("open\n"), 30);
    }
  };
  await expectServing();
  let shops = await onEach(hosts, SHOP);
  const expectUndisturbed = async (): Promise<void> => {
    await expectServing();
    expect(await onEach(hosts, SHOP)).toEqual(shops);
  };
  return {
    ...system,
    // Images stay in a containerd that is not Bootkeel's.
    ownFiles: /^\/var\/lib\/containerd\//,
    ownProcesses: /\/usr\/bin\/containerd$| -namespace moby /,
    async beforeInstall(project) {
      const config = containerdConfig((await project.fetchRelease()).images.pause.reference);
      for (const name of NAMES) await hosts.writeFile(name, "/etc/containerd/config.toml", config);
      await onEach(hosts, "systemctl restart containerd");
      await eventually(expectUndisturbed, 30);
    },
    async afterInstall() {
      for (const chain of await onEach(hosts, "iptables -S FORWARD")) expect(chain).toContain("-P FORWARD DROP");
    },
    async reboot() {
      await system.reboot();
      await expectServing();
      shops = await onEach(hosts, SHOP);
    },
    async afterCheck() {
      await expectUndisturbed();
      expect(await onEach(hosts, "ps -C containerd -o args=")).toEqual(NAMES.map(() => "/usr/bin/containerd\n"));
    },
    async afterDestroy() {
      await expectUndisturbed();
      expect((await onEach(hosts, "ctr -n k8s.io containers list -q")).join("")).toBe("");
      expect((await onEach(hosts, "iptables-save")).join("")).not.toMatch(/bootkeel|KUBE|CNI/);
      await onEach(hosts, "docker run --rm shop /bin/busybox true");
    },
  };
}
