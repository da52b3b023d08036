import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { quietTask } from "../../src/base/events.ts";
import { debianTree, findDebianPins } from "../../src/release/packages/debian.ts";
import { forTest, PlainHosts, Project } from "../harness/index.ts";
import { BUILT_COMMAND } from "../harness/offline-command.ts";

const PROGRAMS = {
  "ignition-validate": "usr/bin/ignition-validate",
  ignition: "usr/lib/dracut/modules.d/30ignition/ignition",
};

/** Ignition relabels what it wrote for SELinux, and so wants a policy's name and a `setfiles`. */
const RUN_IGNITION = `mkdir -p "$target/etc/selinux"; echo SELINUXTYPE=default >"$target/etc/selinux/config"
  for stage in fetch files; do
    IGNITION_CONFIG_FILE="$rendered/config.ign" ignition -platform file -root "$target" -stage $stage \\
      -config-cache "$target.json" -state-file "$target.state" -log-to-stdout >&2
  done`;

const LIST_FILES = `find . -type f ! -path './etc/selinux/*' ! -name .ignition-result.json ! -name '*.preset' |
  sort | while read -r file; do echo "$(stat -c '%a %U' "$file") $(sha256sum "$file")"; done`;

test("the real Ignition accepts each machine's config, and writes the files that render lists", async () => {
  const { signal } = quietTask;
  const pins = await findDebianPins(["ignition"], process.arch === "arm64" ? "arm64" : "amd64", signal);
  const tree = await debianTree(String(pins.ignition), signal);
  const hosts = await PlainHosts.create(["c1"]);
  const files = [{ path: "/etc/motd", content: "100% ünïcode, #?&\n", mode: "0640" }];
  const machines = [
    hosts.machine("c1", "control-plane"),
    { name: "e1", role: "etcd", address: "172.31.0.21" },
    { name: "w1", role: "worker", address: "172.31.0.22", files },
  ];
  const project = forTest(new Project({ controlPlane: { vip: "172.31.0.10" }, machines }, hosts));
  for (const [name, path] of Object.entries(PROGRAMS)) {
    const install = `base64 -d >/usr/bin/${name}; chmod +x /usr/bin/${name}; ln -sf true /usr/bin/setfiles`;
    await hosts.sh("c1", install, await readFile(join(tree, path), "base64"));
  }
  for (const flags of [["public"], ["private", "--include-secrets"]]) {
    await project.spawn([process.execPath, BUILT_COMMAND, "render", "--out", ...flags]).succeeds();
  }
  const archive = await project.spawn(["sh", "-c", "tar -c public private | base64"]).succeeds();
  await hosts.sh("c1", "base64 -d | tar -xp -C /srv", archive);

  for (const kind of ["public", "private"]) {
    for (const name of ["c1", "e1", "w1"]) {
      const sh = (script: string): Promise<string> =>
        hosts.sh("c1", `rendered=/srv/${kind}/machines/${name}; target=/srv/${kind}-${name}\n${script}`);
      expect(await sh('ignition-validate "$rendered/config.ign" 2>&1')).toBe("");
      await sh(RUN_IGNITION);
      const written = await sh(`cd "$target"; ${LIST_FILES}`);
      expect(written).toBe(await sh(`cd "$rendered/root"; ${LIST_FILES}`));
      expect(/\.key$/m.test(written)).toBe(kind === "private");
      const presets = await sh('cat "$target"/etc/systemd/system-preset/*');
      const units = written.match(/(?<=\/etc\/systemd\/system\/)[^/\n]+\.service$/gm) ?? [];
      expect(units).toContain("kubelet.service");
      expect(presets.trim().split("\n").sort()).toEqual(units.map((unit) => `enable ${unit}`).sort());
    }
  }
});
