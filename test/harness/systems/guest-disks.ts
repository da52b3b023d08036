import { writeFilesScript } from "../../../src/platforms/sandbox/layer.ts";
import { Project } from "../project.ts";
import type { VmOptions } from "../vm.ts";
import { warmTreeScript } from "../warm-tree.ts";

/** Under /usr, where the search for leftovers reads no file. */
export const SEEDS = "/usr/local/lib/seeds";

/** Adds a control-plane node's programs and images to the disk. They are copied, so that labels stay out of the cache. */
export async function withSeeds(options: VmOptions): Promise<VmOptions> {
  const project = new Project({ machines: [{ name: "vm", role: "control-plane" }] });
  const linked = await warmTreeScript(project, "control-plane", "../warm");
  return { ...options, prepare: `${linked}\ncp -a ../warm .${SEEDS}; rm -rf ../warm\n${options.prepare ?? ""}` };
}

const UNCONFINED = [
  ...["unconfined_domain_type", "files_unconfined_type", "filesystem_unconfined_type", "devices_unconfined_type"],
  ...["kern_unconfined", "corenet_unconfined_type", "selinux_unconfined_type", "dbusd_unconfined"],
];

/** Debian's policy confines containerd too closely for Kubernetes. container-selinux leaves it unconfined, as this does. */
const MODULE = `${UNCONFINED.map((attribute) => `(typeattributeset ${attribute} dockerd_t)`).join("\n")}
(allow dockerd_t self (capability (all)))
`;

/** Without it, `networkctl reload` in a unit waits in vain for its answer. */
const NETWORKD_RULE = "(allow systemd_networkd_t initrc_t (dbus (send_msg)))\n";

/** Without them, Debian's policy allows pods almost no capability, and Node.js no memory for its compiled code. */
export const BOOLEANS = ["container_use_host_all_caps", "allow_execmem"];

/** Debian 13 with its reference policy enforced. The files are labelled here, which saves a boot. */
export const SELINUX_GUEST: VmOptions = {
  packages: ["selinux-policy-default", "selinux-utils", "policycoreutils"],
  prepare: `${writeFilesScript({
    "/root/kubernetes-runtime.cil": MODULE + NETWORKD_RULE,
    "/var/lib/selinux/default/active/booleans.local": BOOLEANS.map((name) => `${name}=1\n`).join(""),
    "/etc/selinux/config": "SELINUX=enforcing\nSELINUXTYPE=default\n",
  })}
    chroot . semodule --noreload --install /root/kubernetes-runtime.cil
    chroot . systemctl --quiet enable systemd-journald-audit.socket
    chroot . setfiles -F /etc/selinux/default/contexts/files/file_contexts /`,
  kernelArguments: ["security=selinux", "audit=1", "audit_backlog_limit=8192"],
};
