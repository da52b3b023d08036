import { existsSync } from "node:fs";
import type { Task } from "../../base/events.ts";
import { buildLayer, cachedLayer, writeFilesScript } from "./layer.ts";

/** These would change the kernel that a host shares with this computer, or reach for its hardware. */
const UNSAFE_UNITS = [
  ...["systemd-sysctl.service", "systemd-modules-load.service", "modprobe@.service", "kmod-static-nodes.service"],
  ...["systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount"],
  ...["systemd-random-seed.service", "systemd-remount-fs.service", "systemd-pstore.service", "fstrim.timer"],
  ...["systemd-logind.service", "getty.target", "getty@.service", "console-getty.service", "etcd.service"],
  ...["sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "dev-hugepages.mount"],
  ...["sys-fs-fuse-connections.mount", "systemd-journald-audit.socket", "systemd-hibernate-clear.service"],
];

/** These only slow the boot. */
const IDLE_UNITS = [
  ...["ldconfig.service", "systemd-journal-catalog-update.service", "systemd-sysusers.service", "sshd-keygen.service"],
  ...["systemd-update-done.service", "systemd-firstboot.service", "systemd-tmpfiles-setup-dev-early.service"],
  ...["systemd-tmpfiles-setup-dev.service", "apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer"],
];

const IDLE_GENERATORS = [
  ...["debug", "getty", "gpt-auto", "hibernate-resume", "rc-local", "run", "ssh", "system-update", "sysv", "tpm2"],
];

/** The kubelet insists on these values, and would set them for the whole computer. */
const KUBELET_SETTINGS = {
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "kernel/keys/root_maxkeys": 1000000,
  "kernel/keys/root_maxbytes": 25000000,
};

export const INIT = "/usr/local/lib/sandbox-init";

const INIT_SCRIPT = `set -eu
mount --bind -o rw /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
mkdir /run/sandbox
private() { file=/run/sandbox/\${1##*/}; echo "$2" >"$file"; mount --bind "$file" "/proc/sys/$1"; }
${Object.entries(KUBELET_SETTINGS)
  .map(([name, value]) => `private ${name} ${value}`)
  .join("\n")}
read -r boot </proc/sys/kernel/random/uuid; private kernel/random/boot_id "$boot"
ln -s null /dev/kmsg
mount --make-rshared /
exec /usr/lib/systemd/systemd "$@"
`;

const FILES: Readonly<Record<string, string>> = {
  [INIT]: INIT_SCRIPT,
  "/etc/systemd/journald.conf.d/sandbox.conf": "[Journal]\nReadKMsg=no\nAudit=\nSystemMaxUse=256M\n",
  // Every login comes from the gateway's address, so one client's failures must not shut out the rest.
  "/etc/ssh/sshd_config.d/50-sandbox.conf":
    "HostKey /etc/ssh/ssh_host_ed25519_key\nUsePAM no\nPasswordAuthentication no\nPerSourcePenalties no\n",
};

/** Writes, under the current folder, what turns a plain Debian tree into a safe guest. */
export function systemScript(): string {
  const masked = [
    ...[...UNSAFE_UNITS, ...IDLE_UNITS].map((unit) => `system/${unit}`),
    ...IDLE_GENERATORS.map((name) => `system-generators/systemd-${name}-generator`),
  ];
  return `${writeFilesScript(FILES)}
    mkdir -p etc/systemd/system etc/systemd/system-generators
    for name in ${masked.join(" ")}; do ln -s /dev/null "etc/systemd/$name"; done`;
}

/** It lies between the Debian tree and each host's own files. */
export async function systemLayer(task: Task): Promise<string> {
  const script = systemScript();
  const layer = cachedLayer("system", script);
  if (!existsSync(layer)) await buildLayer(layer, script, "prepare the hosts' system files", task);
  return layer;
}
