import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import type { Components } from "../../../src/config/versions.ts";
import { formatLock, parseLock } from "../../../src/release/lock-format.ts";
import { Mirror } from "../mirror.ts";
import { MIRRORED_VERSION, publishSid } from "../mirror-content.ts";
import { GATEWAY, PlainHosts } from "../plain-hosts.ts";
import type { Project } from "../project.ts";
import { scratchDirectory } from "../scratch.ts";
import { useRustTools } from "../sid.ts";
import type { Rows, System } from "./system.ts";

/** As on Ubuntu 24.04 with a newer kernel. */
const CRASHING_IP = `#!/bin/sh
for word; do case $word in -d*) exit 139 ;; esac; done
exec /usr/sbin/ip "$@"
`;

/** As the manual says to run another version of a component. */
function pin({ directory }: Project, versions: Partial<Components>): void {
  const file = join(directory, "test.lock");
  const pins = parseLock(readFileSync(file, "utf8"), file);
  for (const [name, version] of Object.entries(versions)) pins.components.set(`${MIRRORED_VERSION}/${name}`, version);
  writeFileSync(file, formatLock(pins));
}

async function newestPrograms(): Promise<System> {
  const mirror = await Mirror.start({ runnable: true }, GATEWAY);
  onTestFinished(() => mirror.stop());
  const [sid, hosts] = await Promise.all([publishSid(mirror), PlainHosts.create(["c1"])]);
  await Promise.all(mirror.ports.map((port) => hosts.expose(port)));
  await useRustTools(hosts, "c1");
  await hosts.sh("c1", "cat >/usr/local/sbin/ip; chmod +x /usr/local/sbin/ip", CRASHING_IP);
  const reboot = async (): Promise<void> => {
    await hosts.powerOff("c1");
    await hosts.powerOn("c1");
  };
  // What systemd itself writes at a second boot is no leftover.
  await reboot();
  // sudo itself leaves a marker in a user's home at first use.
  await hosts.sh("c1", "runuser -u admin -- sudo true");
  return {
    network: hosts,
    names: ["c1"],
    cluster: {
      machines: [hosts.machine("c1", "control-plane")],
      network: { encapsulation: "vxlan" },
      ...mirror.cluster,
    },
    patienceSeconds: 90,
    sh: (name, script) => hosts.sh(name, script),
    reboot,
    async beforeInstall(project) {
      Object.assign(project.env, { XDG_CACHE_HOME: scratchDirectory("cache"), no_proxy: "*" });
      mirror.prepare(project.directory);
      pin(project, sid);
    },
    async afterCheck(project) {
      expect(
        await project.kubectl("get", "node", "c1", "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"),
      ).toContain(`containerd://${sid.containerd}`);
      expect(await hosts.sh("c1", "/opt/bootkeel/bin/ctr deprecations list --format json")).not.toContain("message");
      expect(await hosts.sh("c1", "cat /etc/kubernetes/manifests/*")).toContain(`haproxy:${sid.haproxy}-alpine`);
    },
  };
}

/** The rows whose machines share this computer's kernel. */
export const CONTAINER_ROWS: Rows = {
  "containerd 2 under sudo-rs, uutils and an ip that crashes on -details": newestPrograms,
};
