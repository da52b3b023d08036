import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findProgram } from "../../src/base/find-program.ts";
import { ownAptSettings } from "../../src/platforms/sandbox/apt.ts";
import { publishDebian } from "../harness/debian-image.ts";
import { forTest, Project, scratchDirectory } from "../harness/index.ts";
import { Registry } from "../harness/registry.ts";
import { bundle } from "../harness/scratch.ts";

test("with the upstream source and no mmdebstrap or conda, hosts are built from Debian's image", async () => {
  const registry = await Registry.start();
  onTestFinished(() => registry.stop());
  const { mirror = "", options } = await ownAptSettings();
  publishDebian(registry, mirror, options);

  const project = forTest(
    new Project({
      kubernetes: { source: "upstream", mirrors: { "https://registry-1.docker.io": registry.url } },
      registries: { [registry.address]: { ca: registry.ca } },
      pullSecret: { env: "PULL_SECRET" },
      machines: [{ name: "c1", role: "control-plane" }],
    }),
  );
  const bin = join(project.directory, "bin");
  mkdirSync(bin);
  // apt-config stays, for this computer's way to its mirror.
  for (const name of ["ssh", "ssh-keygen", "runc", "unshare", "nsenter", "flock", "tar", "gzip", "rm", "apt-config"]) {
    symlinkSync(String(findProgram(name)), join(bin, name));
  }
  Object.assign(project.env, {
    PATH: bin,
    XDG_CACHE_HOME: scratchDirectory("cache"),
    PULL_SECRET: registry.pullSecret(),
    BOOTKEEL_DEBIAN_MIRROR: mirror,
  });

  const driver = bundle("test/harness/platform-driver.ts", join(project.directory, "driver.mjs"));
  const look =
    "systemctl is-system-running --wait; cat /etc/debian_version; ls /etc/ssh/*key /etc/apt/build.list 2>/dev/null";
  const command = project.spawn([process.execPath, driver, project.file, "id", "start", look]);
  expect(await command.succeeds()).toMatch(/\["running\\n13\.\d+\\n\/etc\/ssh\/ssh_host_ed25519_key"\]/);
  expect((await command.result).stderr).toContain("layer 1 of 1");
});
