import { quietTask } from "../../src/base/events.ts";
import { quote } from "../../src/base/shell.ts";
import { writeFilesScript } from "../../src/platforms/sandbox/layer.ts";
import type { ImageName, ProgramName, Release } from "../../src/release/release.ts";
import type { Stock } from "../../test/harness/kubeadm/stock.ts";
import { ARCH } from "../../test/harness/warm.ts";
import type { Rig } from "../cluster/rig.ts";
import { hostFiles, REPOSITORY } from "./files.ts";

const NODE_IMAGES: readonly ImageName[] = ["pause", "kube-proxy", "coredns"];
const CONTROLLER_IMAGES: readonly ImageName[] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/** The shell command that puts a program's executables on PATH. */
export function linkCommand(release: Release, program: ProgramName): string {
  return `ln -sf ${quote(release.programs[program].directory)}/bin/* /usr/local/bin/`;
}

/** Takes a blank host to where kubeadm's manual begins. */
export async function prepareHost(rig: Rig, name: string, stock: Stock): Promise<void> {
  const { release } = stock;
  await unpack(rig, name, stock, ["containerd", "cni"]);
  const script = `${writeFilesScript(hostFiles(rig, name, release))}
    ${linkCommand(release, "containerd")}
    systemctl enable --now containerd`;
  await rig.hosts.sh(name, script);
  await stageVersion(rig, name, stock);
  await rig.hosts.sh(name, linkCommand(release, "kubelet"));
}

/** Brings one version's kubeadm, kubectl, kubelet and images. The kubelet on PATH stays as it is. */
export async function stageVersion(rig: Rig, name: string, stock: Stock): Promise<void> {
  const { release, artifacts } = stock;
  const isController = rig.shape.controllers.includes(name);
  await Promise.all([
    unpack(rig, name, stock, isController ? ["kubelet", "kubectl"] : ["kubelet"]),
    rig.feed(name, "cd /usr/local/bin; rm -f kubeadm; cat >kubeadm; chmod 755 kubeadm", stock.kubeadm),
  ]);
  if (isController) await rig.hosts.sh(name, linkCommand(release, "kubectl"));
  const list = `kubeadm config images list --kubernetes-version v${release.kubernetes} --image-repository ${REPOSITORY}`;
  await Promise.all(
    [...NODE_IMAGES, ...(isController ? CONTROLLER_IMAGES : [])].map(async (image) => {
      const { storeName, version } = release.images[image];
      // Only the pause image's tag cannot be configured.
      const wanted = image === "pause" ? `"$(${list} | grep /pause:)"` : `${REPOSITORY}/${image}:v${version}`;
      const script = `ctr -n k8s.io images import -; ctr -n k8s.io images tag --force ${quote(storeName)} ${wanted}`;
      await rig.feed(name, script, (await artifacts.image(image, ARCH, quietTask)).path);
    }),
  );
}

async function unpack(rig: Rig, name: string, stock: Stock, programs: readonly ProgramName[]): Promise<void> {
  await Promise.all(
    programs.map(async (program) => {
      const directory = quote(stock.release.programs[program].directory);
      const { path } = await stock.artifacts.program(program, ARCH, quietTask);
      await rig.feed(name, `mkdir -p ${directory}; tar -x -C ${directory}`, path);
    }),
  );
}
