import { existsSync } from "node:fs";
import { quietTask } from "../../../src/base/events.ts";
import { quote } from "../../../src/base/shell.ts";
import { FORGET_IDENTITY, SYSTEM } from "../../../src/platforms/sandbox/base-tree.ts";
import { bootstrapScript } from "../../../src/platforms/sandbox/debian-system.ts";
import { buildLayer, cachedLayer, writeFilesScript } from "../../../src/platforms/sandbox/layer.ts";
import { ARCH } from "../warm.ts";
import { installPackagesScript } from "./packages.ts";
import type { Stock } from "./stock.ts";

export const SANDBOX_IMAGE = "registry.k8s.io/pause:3.10";
/** Node.js, for the pods that make traffic. */
export const NODE_HOME = "/opt/node";

/** The runtime, then what the balancer's host, the test's images and its checks need. */
const PACKAGES = [
  ...["containerd", "runc", "containernetworking-plugins"],
  ...["haproxy", "dnsmasq-base", "busybox-static", "catatonit", "etcd-client"],
];

/** What an owner adds to Debian's own files by kubeadm's manual, and the allowances for a shared kernel. */
const OWNERS_CHANGES = `${writeFilesScript({
  "/etc/systemd/system/containerd.service.d/shared-kernel.conf":
    "[Service]\nExecStartPre=\nOOMScoreAdjust=0\nLimitNOFILE=1024:524288\n",
  "/etc/sysctl.d/k8s.conf": "net.ipv4.ip_forward = 1\n",
  // systemd-sysctl is masked on hosts.
  "/etc/systemd/system/forwarding.service":
    "[Service]\nType=oneshot\nExecStart=sysctl -p /etc/sysctl.d/k8s.conf\n[Install]\nWantedBy=multi-user.target\n",
})}
  sed -i '/^ *\\[plugins."io.containerd.grpc.v1.cri"\\]$/a\\    sandbox_image = "${SANDBOX_IMAGE}"\\n    restrict_oom_score_adj = true' etc/containerd/config.toml
  cat >>etc/containerd/config.toml <<'END'
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
    options = { SystemdCgroup = true }
END
  grep -q sandbox_image etc/containerd/config.toml
  chroot . systemctl enable forwarding`;

async function layer(name: string, key: unknown, script: () => string | Promise<string>): Promise<string> {
  const tree = cachedLayer(name, key);
  if (!existsSync(tree)) await buildLayer(tree, await script(), `build the system ${name}`, quietTask);
  return tree;
}

/** Debian with its containerd as packaged, and HAProxy off. */
function debianTree(): Promise<string> {
  const system = { ...SYSTEM, packages: [...SYSTEM.packages, ...PACKAGES] };
  const finish = `${FORGET_IDENTITY}\nrm etc/systemd/system/multi-user.target.wants/haproxy.service`;
  return layer("kubeadm-debian", [system, finish], async () => `${await bootstrapScript(system)}\n${finish}`);
}

/** A machine that is ready for any installer. */
export async function runtimeTree(): Promise<string> {
  const script = `cp -a ${quote(await debianTree())}/. .\n${OWNERS_CHANGES}`;
  return layer("kubeadm/runtime", script, () => script);
}

/** A machine on which `kubeadm init` or `kubeadm join` comes next. */
export async function kubeadmTree({ release, artifacts, kubeadm }: Stock): Promise<string> {
  const unpack = async (program: "kubelet" | "kubectl" | "node", folder: string): Promise<string> =>
    `mkdir -p ${folder}; tar -xf ${quote((await artifacts.program(program, ARCH, quietTask)).path)} -C ${folder}`;
  const script = `cp -a ${quote(await runtimeTree())}/. .
    ${await unpack("node", `.${NODE_HOME}`)}
    ${await unpack("kubelet", "programs")}
    ${await unpack("kubectl", "programs")}
    cp ${quote(kubeadm)} programs/bin
    env -u TMPDIR chroot . sh -ec ${quote(installPackagesScript("/programs/bin", `${release.kubernetes}-1.1`))}
    rm -r programs`;
  return layer("kubeadm/packages", script, () => script);
}
