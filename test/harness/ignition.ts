import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import { debianTree, findDebianPins } from "../../src/release/packages/debian.ts";
import type { Hosts } from "./hosts.ts";
import { BUILT_COMMAND } from "./offline-command.ts";
import type { Project } from "./project.ts";
import { ARCH } from "./warm.ts";

const PROGRAMS = {
  "ignition-validate": "usr/bin/ignition-validate",
  ignition: "usr/lib/dracut/modules.d/30ignition/ignition",
};

/** Puts Debian's Ignition on a host. */
export async function installIgnition(hosts: Hosts, host: string): Promise<void> {
  const { signal } = quietTask;
  const tree = await debianTree(String((await findDebianPins(["ignition"], ARCH, signal)).ignition), signal);
  for (const [name, path] of Object.entries(PROGRAMS)) {
    const install = `base64 -d >/usr/bin/${name}; chmod +x /usr/bin/${name}; ln -sf true /usr/bin/setfiles`;
    await hosts.sh(host, install, await readFile(join(tree, path), "base64"));
  }
}

/** Applies the file `config` under `root`. Ignition relabels for SELinux, and so wants a policy's name. */
export function ignitionScript(config: string, root: string): string {
  return `mkdir -p ${root}/etc/selinux; echo SELINUXTYPE=default >${root}/etc/selinux/config; work=$(mktemp -d)
  for stage in fetch files; do
    IGNITION_CONFIG_FILE=${config} ignition -platform file -root ${root} -stage $stage \\
      -config-cache $work/cache -state-file $work/state -log-to-stdout >&2
  done`;
}

/** Runs `render`, and puts what it wrote at `/srv/<out>` on a host. */
export async function renderTo(project: Project, host: string, out: string, ...flags: string[]): Promise<void> {
  await project.spawn([process.execPath, BUILT_COMMAND, "render", "--out", out, ...flags]).succeeds();
  const archive = await project.spawn(["sh", "-c", `tar -c ${out} | base64`]).succeeds();
  await project.hosts.sh(host, "base64 -d | tar -xp -C /srv", archive);
}
