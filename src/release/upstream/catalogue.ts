import type { ComponentName, Components } from "../../config/versions.ts";
import type { Arch, ImageName, ProgramName } from "../release.ts";

export type Versions = Components & { readonly kubernetes: string };

export const KUBERNETES_DOWNLOADS = "https://dl.k8s.io/release";
const GITHUB = "https://github.com";

/** One of a project's official downloads. */
export interface Download {
  readonly url: string;
  /** Holds the file's SHA-256, alone or in the format of `sha256sum`. */
  readonly checksums: string;
  /** The file's name in `bin/`, or for a gzipped tar, which of its members go there. */
  readonly take: string | RegExp;
}

export interface OfficialProgram {
  /** The first gives the program its version. */
  readonly components: readonly [keyof Versions, ...ComponentName[]];
  downloads(versions: Versions, arch: Arch): readonly Download[];
}

function kubernetesBinary(name: string): OfficialProgram {
  return {
    components: ["kubernetes"],
    downloads: ({ kubernetes }, arch) => {
      const url = `${KUBERNETES_DOWNLOADS}/v${kubernetes}/bin/linux/${arch}/${name}`;
      return [{ url, checksums: `${url}.sha256`, take: name }];
    },
  };
}

export const OFFICIAL_PROGRAMS: Readonly<Record<ProgramName, OfficialProgram>> = {
  kubelet: kubernetesBinary("kubelet"),
  kubectl: kubernetesBinary("kubectl"),
  containerd: {
    components: ["containerd", "runc"],
    downloads: ({ containerd, runc }, arch) => {
      // The static build, since the other needs a newer glibc than the RHEL 9 family has.
      const url = `${GITHUB}/containerd/containerd/releases/download/v${containerd}/containerd-static-${containerd}-linux-${arch}.tar.gz`;
      const runcRelease = `${GITHUB}/opencontainers/runc/releases/download/v${runc}`;
      return [
        { url, checksums: `${url}.sha256sum`, take: /^bin\/(?:containerd|containerd-shim-runc-v2|ctr)$/ },
        { url: `${runcRelease}/runc.${arch}`, checksums: `${runcRelease}/runc.sha256sum`, take: "runc" },
      ];
    },
  },
  cni: {
    components: ["cni"],
    downloads: ({ cni }, arch) => {
      const url = `${GITHUB}/containernetworking/plugins/releases/download/v${cni}/cni-plugins-linux-${arch}-v${cni}.tgz`;
      return [{ url, checksums: `${url}.sha256`, take: /^[a-z-]+$/ }];
    },
  },
  "etcd-tools": {
    components: ["etcd"],
    downloads: ({ etcd }, arch) => {
      const release = `${GITHUB}/etcd-io/etcd/releases/download/v${etcd}`;
      const url = `${release}/etcd-v${etcd}-linux-${arch}.tar.gz`;
      return [{ url, checksums: `${release}/SHA256SUMS`, take: /^[^/]+\/(?:etcdctl|etcdutl)$/ }];
    },
  },
  node: {
    components: ["node"],
    downloads: ({ node }, arch) => {
      const release = `https://nodejs.org/dist/v${node}`;
      const url = `${release}/node-v${node}-linux-${arch === "amd64" ? "x64" : arch}.tar.gz`;
      return [{ url, checksums: `${release}/SHASUMS256.txt`, take: /^[^/]+\/bin\/node$/ }];
    },
  },
};

export interface OfficialImage {
  readonly component: keyof Versions;
  /** With its registry. */
  readonly name: string;
  /** `*` stands for the component's version. */
  readonly tag: string;
  readonly executable: string;
}

function image(component: keyof Versions, tagged: `${string}:${string}`, executable: string): OfficialImage {
  const [name = "", tag = ""] = tagged.split(":");
  return { component, name, tag, executable };
}

function kubernetesImage(name: string): OfficialImage {
  return image("kubernetes", `registry.k8s.io/${name}:v*`, `/usr/local/bin/${name}`);
}

/** keepalived publishes no image. */
export const OFFICIAL_IMAGES: Readonly<Record<Exclude<ImageName, "keepalived">, OfficialImage>> = {
  etcd: image("etcd", "registry.k8s.io/etcd:*-0", "/usr/local/bin/etcd"),
  "kube-apiserver": kubernetesImage("kube-apiserver"),
  "kube-controller-manager": kubernetesImage("kube-controller-manager"),
  "kube-scheduler": kubernetesImage("kube-scheduler"),
  "kube-proxy": kubernetesImage("kube-proxy"),
  coredns: image("coredns", "registry.k8s.io/coredns/coredns:v*", "/coredns"),
  pause: image("pause", "registry.k8s.io/pause:*", "/pause"),
  haproxy: image("haproxy", "docker.io/library/haproxy:*-alpine", "/usr/local/sbin/haproxy"),
  probe: image("busybox", "docker.io/library/busybox:*", "/bin/busybox"),
};

export function tagOf({ tag, component }: OfficialImage, versions: Versions): string {
  return tag.replace("*", versions[component]);
}
