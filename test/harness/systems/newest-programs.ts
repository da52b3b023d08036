import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { type Components, PACKAGED } from "../../../src/config/versions.ts";
import { formatLock, parseLock } from "../../../src/release/lock-format.ts";
import { eventually } from "../command.ts";
import { Mirror } from "../mirror.ts";
import { MIRRORED_VERSION, publishSid } from "../mirror-content.ts";
import { GATEWAY, PlainHosts } from "../plain-hosts.ts";
import type { Project } from "../project.ts";
import { scratchDirectory } from "../scratch.ts";
import { useRustTools } from "../sid.ts";
import { systemOn } from "./hosts.ts";
import type { System } from "./system.ts";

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

/** A machine that installs from a mirror of upstream, which has Debian sid's programs beside Debian 13's. */
async function mirrored(hosts: PlainHosts): Promise<{ system: System; sid: Partial<Components> }> {
  const mirror = await Mirror.start({ runnable: true }, GATEWAY);
  onTestFinished(() => mirror.stop());
  const sid = await publishSid(mirror);
  await Promise.all(mirror.ports.map((port) => hosts.expose(port)));
  const system: System = {
    ...(await systemOn(hosts, ["c1"], { network: { encapsulation: "vxlan" }, ...mirror.cluster })),
    async beforeInstall(project) {
      Object.assign(project.env, { XDG_CACHE_HOME: scratchDirectory("cache"), no_proxy: "*" });
      mirror.prepare(project.directory);
    },
    async afterCheck(project) {
      await expectContainerd(project, sid.containerd);
      expect(await hosts.sh("c1", "/opt/bootkeel/bin/ctr deprecations list --format json")).not.toContain("message");
      expect(await hosts.sh("c1", "cat /etc/kubernetes/manifests/*")).toContain(`haproxy:${sid.haproxy}-alpine`);
    },
  };
  return { system, sid };
}

async function expectContainerd(project: Project, version: string | undefined): Promise<void> {
  const query = ["get", "node", "c1", "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"];
  await eventually(async () => expect(await project.kubectl(...query)).toContain(`containerd://${version}`), 30);
}

export async function newestPrograms(): Promise<System> {
  const hosts = await PlainHosts.create(["c1"]);
  await useRustTools(hosts, "c1");
  await hosts.sh("c1", "cat >/usr/local/sbin/ip; chmod +x /usr/local/sbin/ip", CRASHING_IP);
  const { system, sid } = await mirrored(hosts);
  return {
    ...system,
    async beforeInstall(project) {
      await system.beforeInstall?.(project);
      pin(project, sid);
    },
  };
}

export async function upgradedPrograms(): Promise<System> {
  const { system, sid } = await mirrored(await PlainHosts.create(["c1"]));
  return {
    ...system,
    async afterInstall(project) {
      await expectContainerd(project, PACKAGED.containerd);
      pin(project, sid);
      await project.apply();
      await project.must("plan", "--exit-code");
    },
  };
}
