import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findProgram } from "../../src/host/local.ts";
import { ownAptSettings } from "../../src/platforms/sandbox/apt.ts";
import { type Descriptor, descriptorOf, OCI_INDEX, OCI_MANIFEST } from "../../src/release/assemble/oci.ts";
import { forTest, Project, scratchDirectory } from "../harness/index.ts";
import { NATIVE, Registry } from "../harness/registry.ts";
import { bundle } from "../harness/scratch.ts";

/** Debian's minimal system in one layer, as the official image is, under an index. */
function publishDebian(registry: Registry, mirror: string, aptOptions: readonly string[]): void {
  const directory = scratchDirectory("image");
  const add = (mediaType: string, content: Buffer | object): Descriptor => {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const descriptor = descriptorOf(mediaType, bytes);
    writeFileSync(join(directory, "blob"), bytes);
    registry.add("library/debian", descriptor.digest, join(directory, "blob"));
    return descriptor;
  };
  const [tar, source] = [join(directory, "root.tar"), `deb ${mirror} trixie main`];
  const options = [...aptOptions.map((line) => `--aptopt=${line}`), "--dpkgopt=force-unsafe-io"];
  execFileSync("unshare", ["--mount", "mmdebstrap", "--quiet", "--variant=minbase", ...options, "trixie", tar, source]);
  execFileSync("gzip", ["-1", tar]);
  const platform = { os: "linux", architecture: NATIVE };
  const manifest = add(OCI_MANIFEST, {
    schemaVersion: 2,
    mediaType: OCI_MANIFEST,
    config: add("application/vnd.oci.image.config.v1+json", platform),
    layers: [add("application/vnd.oci.image.layer.v1.tar+gzip", readFileSync(`${tar}.gz`))],
  });
  const index = add(OCI_INDEX, { schemaVersion: 2, mediaType: OCI_INDEX, manifests: [{ ...manifest, platform }] });
  registry.tag("library/debian", "13", index.digest);
}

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
