import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { Components } from "../../src/config/versions.ts";
import { formatLock, parseLock } from "../../src/release/lock-format.ts";
import { forTest, PlainHosts, Project, scratchDirectory } from "../harness/index.ts";
import { expectNothingLeft, filesOn } from "../harness/leftovers.ts";
import { Mirror } from "../harness/mirror.ts";
import { MIRRORED_VERSION, publishSid } from "../harness/mirror-content.ts";
import { GATEWAY } from "../harness/plain-hosts.ts";
import { useRustTools } from "../harness/sid.ts";
import { expectTraffic, startWorkload } from "../harness/workload.ts";

/** As on Ubuntu 24.04 with a newer kernel. */
const CRASHING_IP = `#!/bin/sh
for word; do case $word in -d*) exit 139 ;; esac; done
exec /usr/sbin/ip "$@"
`;

/** Each makes a plain host into its kind of host. All get Debian sid's programs from a mirror of upstream. */
const ROWS: Readonly<Record<string, (hosts: PlainHosts, name: string) => Promise<void>>> = {
  "containerd 2 under sudo-rs, uutils and an ip that crashes on -details": async (hosts, name) => {
    await useRustTools(hosts, name);
    await hosts.sh(name, "cat >/usr/local/sbin/ip; chmod +x /usr/local/sbin/ip", CRASHING_IP);
  },
};

const POLICY = {
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  metadata: { name: "web" },
  spec: {
    podSelector: { matchLabels: { app: "web" } },
    ingress: [{ from: [{ podSelector: { matchLabels: { app: "client" } } }] }],
  },
};

let mirror: Mirror;
let sid: Partial<Components>;
const cache = scratchDirectory("cache");
beforeAll(async () => {
  mirror = await Mirror.start({ runnable: true }, GATEWAY);
  sid = await publishSid(mirror);
});
afterAll(() => mirror?.stop());

/** As the manual says to run another version of a component. */
function pinSid({ directory }: Project): void {
  const file = join(directory, "test.lock");
  const pins = parseLock(readFileSync(file, "utf8"), file);
  for (const [name, version] of Object.entries(sid)) pins.components.set(`${MIRRORED_VERSION}/${name}`, version);
  writeFileSync(file, formatLock(pins));
}

async function powerCycle(hosts: PlainHosts): Promise<void> {
  await hosts.powerOff("c1");
  await hosts.powerOn("c1");
}

test.each(Object.entries(ROWS))("%s: installs, works, reboots, works, and leaves nothing", async (_, prepare) => {
  const hosts = await PlainHosts.create(["c1"]);
  const file = { machines: [hosts.machine("c1", "control-plane")], network: { encapsulation: "vxlan" } };
  const project = forTest(new Project({ ...file, ...mirror.cluster, rollout: { patience: "1m" } }, hosts));
  Object.assign(project.env, { XDG_CACHE_HOME: cache, no_proxy: "*" });
  await Promise.all(mirror.ports.map((port) => hosts.expose(port)));
  await prepare(hosts, "c1");
  // What systemd itself writes at a second boot is no leftover.
  await powerCycle(hosts);
  await hosts.sh("c1", "systemctl is-system-running --wait || true");
  // sudo itself leaves a marker in a user's home at first use.
  await hosts.sh("c1", "runuser -u admin -- sudo true");
  const before = await filesOn(hosts, "c1");

  mirror.prepare(project.directory);
  pinSid(project);
  await project.apply();
  await startWorkload(project, "c1", "c1");
  await project.kubectlApply(POLICY);
  expect(
    await project.kubectl("get", "node", "c1", "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"),
  ).toContain(`containerd://${sid.containerd}`);
  expect(await hosts.sh("c1", "/opt/bootkeel/bin/ctr deprecations list --format json")).not.toContain("message");
  expect(await hosts.sh("c1", "cat /etc/kubernetes/manifests/*")).toContain(`haproxy:${sid.haproxy}-alpine`);
  await project.must("check");

  await powerCycle(hosts);
  await expectTraffic(project);
  await project.must("check");

  await project.must("destroy", "--yes");
  await expectNothingLeft(hosts, "c1", before);
});
