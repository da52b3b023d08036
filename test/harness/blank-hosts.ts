import { join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import { quoteAll } from "../../src/base/shell.ts";
import { BOOT_PATHS, BOOT_UNIT, parseStageReport, type StageReport } from "../../src/boot/server/ticket.ts";
import { diskOf } from "../../src/platforms/sandbox/disk.ts";
import { asRoot } from "../../src/platforms/sandbox/root.ts";
import { debianTree, findDebianPins } from "../../src/release/packages/debian.ts";
import { eventually } from "./command.ts";
import type { Hosts } from "./hosts.ts";
import { ARCH } from "./warm.ts";

const SSHD = "ssh.service ssh.socket";

/** Ignition relabels what it wrote for SELinux, and so wants a policy's name and a `setfiles`. */
const FIRST_BOOT = `cat >/run/pointer.ign
mv /var/lib/kubelet/ignition /run/ignition-program; install /run/ignition-program /usr/bin/ignition
ln -sf true /usr/bin/setfiles; mkdir -p /etc/selinux; echo SELINUXTYPE=default >/etc/selinux/config
for stage in fetch files; do
  IGNITION_CONFIG_FILE=/run/pointer.ign timeout 200 ignition -platform file -root / -stage $stage \\
    -config-cache /run/ignition.json -state-file /run/ignition.state -log-to-stdout >&2
done
systemctl daemon-reload; systemctl preset ${BOOT_UNIT}; systemctl start multi-user.target`;

/** Does on a light host what a blank machine's first boot does: the real Ignition, and then whatever it enabled. */
export async function firstBoot(hosts: Hosts, name: string, pointer: string): Promise<void> {
  const { signal } = quietTask;
  const tree = await debianTree(String((await findDebianPins(["ignition"], ARCH, signal)).ignition), signal);
  const program = join(tree, "usr/lib/dracut/modules.d/30ignition/ignition");
  await asRoot(`cp ${quoteAll([program, join(diskOf(hosts.sandbox, name), "kubelet")])}`, "hand a host Ignition");
  await hosts.sh(name, FIRST_BOOT, pointer);
}

export async function stageOn(hosts: Hosts, name: string): Promise<StageReport | undefined> {
  return parseStageReport((await hosts.exec(name, `cat ${BOOT_PATHS.stage}`)).stdout);
}

export function untilDone(hosts: Hosts, name: string, seconds = 240): Promise<void> {
  return eventually(async () => {
    const wait = `for _ in $(seq 10); do [ -e ${BOOT_PATHS.start} ] || exit 0; sleep 0.5; done; exit 1`;
    const { code } = await hosts.exec(name, wait);
    const report = await stageOn(hosts, name);
    if (code !== 0 || report?.stage !== "done") throw new Error(`${name} is at ${JSON.stringify(report)}`);
  }, seconds);
}

/** Until the next boot, or `openSsh`. */
export async function closeSsh(hosts: Hosts, ...names: readonly string[]): Promise<void> {
  const script = `systemctl mask --runtime --now ${SSHD}; [ -z "$(ss -Hltn 'sport = :22')" ]`;
  await Promise.all(names.map((name) => hosts.sh(name, script)));
}

export async function openSsh(hosts: Hosts, ...names: readonly string[]): Promise<void> {
  await Promise.all(names.map((name) => hosts.sh(name, `systemctl unmask --runtime ${SSHD}; systemctl start ssh`)));
}
