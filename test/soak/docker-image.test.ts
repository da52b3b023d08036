import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ownAptSettings } from "../../src/platforms/sandbox/apt.ts";
import { debianProxy, PROXIED_MIRROR, publishDebian } from "../harness/debian-image.ts";
import { ENGINE, TestEngine } from "../harness/docker-engine.ts";
import { REGISTRY_PASSWORD, Registry } from "../harness/registry.ts";
import { bundle } from "../harness/scratch.ts";

test("the machines' image is built from a pulled Debian with apt, through the file's proxy, and only once", async () => {
  const engine = await TestEngine.start();
  onTestFinished(() => engine.hosts.destroy());
  const { hosts } = engine;
  const registry = await Registry.start(hosts.gateway);
  onTestFinished(() => registry.stop());
  const { mirror = "", options } = await ownAptSettings();
  publishDebian(registry, mirror, options, PROXIED_MIRROR);
  const proxyPort = await debianProxy(mirror);
  await Promise.all([proxyPort, ...registry.ports].map((port) => hosts.expose(port)));
  await hosts.writeFile(ENGINE, `/etc/docker/certs.d/${registry.address}/ca.crt`, registry.ca);
  await engine.docker("login", "--username", "operator", "--password", REGISTRY_PASSWORD, registry.address);

  const file = {
    platform: { type: "docker", docker: { baseImage: `${registry.address}/library/debian:13` } },
    machines: [{ name: "c1", role: "control-plane" }],
  };
  const project = engine.project(file);
  const driver = bundle("test/harness/platform-driver.ts", join(project.directory, "driver.mjs"));
  const drive = (...actions: string[]) => project.spawn([process.execPath, driver, project.file, "id", ...actions]);
  expect((await drive("start").result).stdout).toContain("docker.build-failed");
  expect(await engine.contents()).toEqual([]);

  project.write({ ...file, proxy: { http: `http://${hosts.gateway}:${proxyPort}` } });
  const look = `systemctl is-system-running; command -v nft sshd; grep -rls ${proxyPort} /etc/apt /dev/shm`;
  expect(await drive("start", look, "destroy").succeeds()).toContain('["running\\n/usr/sbin/nft"]');
  const again = drive("start");
  await again.succeeds();
  expect((await again.result).stderr).not.toContain("docker/image");
});
