import type { ComponentName } from "../../config/versions.ts";
import type { ImageName, ProgramName } from "../release.ts";

/** Raise it whenever the same packages would give other bytes: it is part of every name. */
export const RECIPE_REVISION = 1;

/** How one program folder or image is put together from packages. Paths map from the result to the packages. */
export interface Assembly {
  readonly debian: readonly string[];
  readonly conda: readonly string[];
  /** Copied with the libraries that they need. An image's first is its main program. */
  readonly executables: Readonly<Record<string, string>>;
  readonly data?: Readonly<Record<string, string>>;
  readonly links?: Readonly<Record<string, string>>;
  readonly arguments?: readonly string[];
  readonly user?: string;
}

export interface Recipe extends Assembly {
  /** Whose version it carries. */
  readonly component: ComponentName | "kubernetes";
}

function words(text: string): string[] {
  return text.trim().split(/\s+/);
}

export function into(directory: string, from: string, names: string): Record<string, string> {
  return Object.fromEntries(words(names).map((name) => [`${directory}/${name}`, `${from}/${name}`]));
}

const BUSYBOX = { "bin/busybox": "usr/bin/busybox" };
const BUSYBOX_LINKS = Object.fromEntries(
  words(`
    [ arping ash awk base64 basename cat chmod chown cmp cp cut date dd df diff dirname du echo env expr false find
    free grep gunzip gzip head hexdump hostname httpd id ifconfig ip kill killall ln ls md5sum mkdir mkfifo mktemp
    mount mv nc netstat nslookup od pidof ping ping6 printf ps pwd readlink rm rmdir route sed seq sh sha256sum
    sleep sort stat sync sysctl tail tar tee telnet test timeout top touch tr traceroute true uname uniq usleep vi
    wc wget which whoami xargs yes
  `).map((applet) => [`bin/${applet}`, "busybox"]),
);
const OPENSSL = "libc6 libssl3t64 libzstd1 zlib1g";
const CNI_PLUGINS = "bandwidth bridge host-local loopback portmap ptp tuning";

/** Debian's packages and conda-forge's that carry each component's version. */
export const VERSIONED_BY: Readonly<Record<ComponentName, string>> = {
  etcd: "etcd-server",
  coredns: "coredns",
  pause: "catatonit",
  containerd: "containerd",
  runc: "runc",
  cni: "containernetworking-plugins",
  node: "nodejs",
  haproxy: "haproxy",
  keepalived: "keepalived",
  busybox: "busybox-static",
};

function fromDebian(component: Recipe["component"], packages: string, executables: Recipe["executables"]): Recipe {
  return { component, debian: words(packages), conda: [], executables };
}

function fromConda(component: Recipe["component"], packages: string, executables: Recipe["executables"]): Recipe {
  return { component, debian: [], conda: words(packages), executables };
}

export const PROGRAM_RECIPES: Readonly<Record<ProgramName, Recipe>> = {
  kubelet: fromConda("kubernetes", "kubernetes-node", into("bin", "bin", "kubelet")),
  kubectl: fromConda("kubernetes", "kubernetes-client", into("bin", "bin", "kubectl")),
  containerd: fromDebian("containerd", "containerd runc", {
    ...into("bin", "usr/bin", "containerd containerd-shim-runc-v2 ctr"),
    "bin/runc": "usr/sbin/runc",
  }),
  cni: fromDebian("cni", "containernetworking-plugins", into("bin", "usr/lib/cni", CNI_PLUGINS)),
  "etcd-tools": fromDebian("etcd", "etcd-client etcd-server", into("bin", "usr/bin", "etcdctl etcdutl")),
  node: fromConda("node", "nodejs icu libgcc libstdcxx libuv libzlib openssl", into("bin", "bin", "node")),
};

function controlPlane(name: string): Recipe {
  const executables = into("usr/local/bin", "bin", name);
  return { component: "kubernetes", debian: ["libc6"], conda: ["kubernetes-server"], executables };
}

/** Main programs sit where upstream's images have them, so that users' patches work with either source. */
export const IMAGE_RECIPES: Readonly<Record<ImageName, Recipe>> = {
  etcd: fromDebian("etcd", "etcd-server libc6", into("usr/local/bin", "usr/bin", "etcd")),
  "kube-apiserver": controlPlane("kube-apiserver"),
  "kube-controller-manager": controlPlane("kube-controller-manager"),
  "kube-scheduler": controlPlane("kube-scheduler"),
  "kube-proxy": {
    component: "kubernetes",
    debian: words(`
      nftables netbase libbsd0 libc6 libedit2 libgmp10 libjansson4 libmd0 libmnl0 libnftables1 libnftnl11 libtinfo6
      libxtables12`),
    conda: ["kubernetes-node"],
    executables: { ...into("usr/local/bin", "bin", "kube-proxy"), "usr/sbin/nft": "usr/sbin/nft" },
    data: into("etc", "etc", "protocols services"),
  },
  coredns: fromConda("coredns", "coredns", { coredns: "bin/coredns" }),
  // With -P, catatonit only reaps orphans and leaves when it is told to.
  pause: {
    ...fromDebian("pause", "catatonit", { pause: "usr/bin/catatonit" }),
    arguments: ["-P"],
    user: "65535:65535",
  },
  haproxy: {
    component: "haproxy",
    debian: words(`${OPENSSL}
      haproxy busybox-static libcrypt1 libgcc-s1 libjemalloc2 liblua5.4-0 libopentracing-c-wrapper0t64
      libopentracing1 libpcre2-8-0 libstdc++6`),
    conda: [],
    executables: { "usr/local/sbin/haproxy": "usr/sbin/haproxy", ...BUSYBOX },
    links: BUSYBOX_LINKS,
  },
  keepalived: {
    component: "keepalived",
    debian: words(`${OPENSSL}
      keepalived busybox-static openssl libatomic1 libblkid1 libcap2 libcrypt1 libffi8 libglib2.0-0t64 libmnl0
      libmount1 libnftnl11 libnl-3-200 libnl-genl-3-200 libpci3 libpcre2-8-0 libperl5.40 libselinux1 libsensors5
      libsnmp40t64 libsystemd0 libudev1 libwrap0`),
    conda: [],
    // BusyBox's wget speaks TLS through `openssl s_client`.
    executables: { "usr/sbin/keepalived": "usr/sbin/keepalived", "usr/bin/openssl": "usr/bin/openssl", ...BUSYBOX },
    data: into("etc/keepalived", "etc/keepalived", "keepalived.config-opts"),
    links: BUSYBOX_LINKS,
  },
  probe: { component: "busybox", debian: ["busybox-static"], conda: [], executables: BUSYBOX, links: BUSYBOX_LINKS },
};

export function executableOf(recipe: Assembly): string {
  return `/${Object.keys(recipe.executables)[0]}`;
}
