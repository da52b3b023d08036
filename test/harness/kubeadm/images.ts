import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { quietTask } from "../../../src/base/events.ts";
import { diskOf } from "../../../src/platforms/sandbox/disk.ts";
import { asRoot } from "../../../src/platforms/sandbox/root.ts";
import { buildImage } from "../../../src/release/assemble/build.ts";
import { type Assembly, executableOf, IMAGE_RECIPES, into } from "../../../src/release/assemble/recipes.ts";
import type { ImageName, Release } from "../../../src/release/release.ts";
import { Command } from "../command.ts";
import { PlainHosts } from "../plain-hosts.ts";
import { changeTree } from "../trees.ts";
import { ARCH, linkScript, template } from "../warm.ts";
import type { Stock } from "./stock.ts";
import { runtimeTree, SANDBOX_IMAGE } from "./system.ts";

export const BUSYBOX_IMAGE = "images.example.test/busybox:1";
/** BusyBox and kubectl. */
export const NETWORK_IMAGE = "images.example.test/pod-network:1";

/** The tags that kubeadm would give the etcd and the CoreDNS that there are packages of. */
export function imageTags({ images }: Release): { etcd: string; coredns: string } {
  return { etcd: `${images.etcd.version}-0`, coredns: `v${images.coredns.version}` };
}

/** The images that Bootkeel has no like of, by name. Its own kube-proxy lacks iptables. */
function recipesOf(tree: string, version: string): Record<string, Assembly> {
  const { probe } = IMAGE_RECIPES;
  const extensions = `usr/lib/${ARCH === "arm64" ? "aarch64" : "x86_64"}-linux-gnu/xtables`;
  const commands = ["iptables", "ip6tables"].flatMap((name) => [name, `${name}-save`, `${name}-restore`]);
  return {
    [BUSYBOX_IMAGE]: probe,
    [NETWORK_IMAGE]: { ...probe, executables: { ...probe.executables, "bin/kubectl": "usr/bin/kubectl" } },
    // `kubeadm upgrade` runs it with -v, to see that the cluster can finish a Job.
    [SANDBOX_IMAGE]: {
      ...probe,
      executables: { ...probe.executables, pause: "usr/bin/catatonit" },
      arguments: ["sh", "-c", '[ "$0" = -v ] || exec /pause -P'],
      user: "65535:65535",
    },
    [`registry.k8s.io/kube-proxy:v${version}`]: {
      ...IMAGE_RECIPES["kube-proxy"],
      executables: {
        ...IMAGE_RECIPES["kube-proxy"].executables,
        ...into("usr/sbin", "usr/sbin", "xtables-nft-multi"),
        ...into(extensions, extensions, readdirSync(join(tree, extensions)).join(" ")),
      },
      links: Object.fromEntries(commands.map((name) => [`usr/sbin/${name}`, "xtables-nft-multi"])),
    },
  };
}

/** containerd's folder once it holds every image of a cluster, under the names that kubeadm asks for. */
export async function imagesOf({ release, artifacts, kubeadm }: Stock, tree: string): Promise<string> {
  const version = release.kubernetes;
  const tags = imageTags(release);
  const recipes = recipesOf(tree, version);
  const renamed: Partial<Record<ImageName, string>> = {
    etcd: `etcd:${tags.etcd}`,
    coredns: `coredns/coredns:${tags.coredns}`,
    "kube-apiserver": `kube-apiserver:v${version}`,
    "kube-controller-manager": `kube-controller-manager:v${version}`,
    "kube-scheduler": `kube-scheduler:v${version}`,
  };
  return template("kubeadm-images", [tree, recipes, renamed, release.images], async (draft) => {
    const hosts = await PlainHosts.create(["template"]);
    try {
      await changeTree(hosts, ["template"], await runtimeTree());
      const disk = diskOf(hosts.sandbox, "template");
      const script = ["cd /var/lib/kubelet", 'images() { ctr -n k8s.io images "$@"; }', "systemctl start containerd"];
      for (const [index, [name, recipe]] of Object.entries(recipes).entries()) {
        const image = { version, reference: name, storeName: name, executable: executableOf(recipe) };
        await buildImage(`${disk}/kubelet/${index}`, recipe, [dirname(dirname(kubeadm)), tree], { image, arch: ARCH });
        script.push(`images import ${index}`);
      }
      for (const [name, wanted] of Object.entries(renamed) as [ImageName, string][]) {
        const { path } = await artifacts.image(name, ARCH, quietTask);
        await asRoot(linkScript(path, `${disk}/kubelet/${name}`), "hand a template an image");
        const { storeName } = release.images[name];
        script.push(`images import ${name}; images tag ${storeName} registry.k8s.io/${wanted}; images rm ${storeName}`);
      }
      const list = new Command([kubeadm, "config", "images", "list", `--kubernetes-version=v${version}`]);
      const pause = /^.*\/pause:.*$/m.exec(await list.succeeds())?.[0];
      if (pause !== SANDBOX_IMAGE) script.push(`images tag ${SANDBOX_IMAGE} ${pause}`);
      await hosts.sh("template", [...script, "systemctl stop containerd"].join("\n"));
      await asRoot(linkScript(`${disk}/containerd`, draft), "keep containerd's folder");
    } finally {
      await hosts.destroy();
    }
  });
}
