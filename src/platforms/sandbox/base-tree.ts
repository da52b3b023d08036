import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../base/digest.ts";
import { cacheDirectory } from "../../base/directories.ts";
import { type Task, tracked } from "../../base/events.ts";
import { quote, quoteAll } from "../../base/shell.ts";
import { runLocal } from "../../host/local.ts";
import { requirePrograms } from "./requirements.ts";
import { asRoot } from "./root.ts";

const SUITE = "trixie";
const OFFICIAL_MIRROR = "http://deb.debian.org/debian";

/** A distribution's base and no more: the container runtime is Bootkeel's to bring. socat publishes ports. */
const PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "procps", "util-linux", "tar", "libseccomp2"],
  ...["iproute2", "nftables", "iptables", "netbase", "iputils-ping", "curl", "ca-certificates", "socat"],
];

const DPKG_OPTIONS = [
  "force-unsafe-io",
  ...["doc", "man", "locale"].map((name) => `path-exclude=/usr/share/${name}/*`),
];

/** What makes one installation unlike another. Each host gets its own. */
const FORGET_IDENTITY = "rm -f etc/ssh/ssh_host_* etc/machine-id var/lib/dbus/machine-id etc/hostname etc/resolv.conf";

/** A root-owned folder in the cache, named by what it is made from. */
export function cachedLayer(name: string, recipe: unknown): string {
  return join(cacheDirectory(), "sandbox", `${name}-${sha256(JSON.stringify(recipe)).slice(0, 16)}`);
}

/** Runs `script` in an empty folder that then becomes `layer`, so a layer is whole or absent. */
export async function buildLayer(layer: string, script: string, what: string, task: Task): Promise<void> {
  // Layers hold set-uid programs, which other users have no business with.
  mkdirSync(join(layer, ".."), { recursive: true, mode: 0o700 });
  const [final, draft] = [quote(layer), quote(`${layer}.draft`)];
  // What the script mounts stays in a namespace of its own, so a killed build leaves a draft with no mounts in it.
  await asRoot(
    `exec 9<${quote(join(layer, ".."))}; flock 9
    [ ! -d ${final} ] || exit 0
    rm -rf --one-file-system ${draft}; mkdir ${draft}; cd ${draft}
    unshare --mount --pid --fork --mount-proc sh -euc ${quote(script)}
    sync -f .; mv ${draft} ${final}`,
    what,
    task.signal,
  );
}

/** The Debian tree that all hosts share, built on first use. */
export async function baseTree(task: Task): Promise<string> {
  const tree = cachedLayer("debian", [SUITE, process.arch, PACKAGES, DPKG_OPTIONS, FORGET_IDENTITY]);
  if (existsSync(tree)) return tree;
  await tracked(task, { id: "sandbox/tree", summary: "build the hosts' Debian 13 system (once)" }, async () => {
    await buildLayer(tree, `${await bootstrapScript()}\n${FORGET_IDENTITY}`, "build the hosts' Debian system", task);
  });
  return tree;
}

async function bootstrapScript(): Promise<string> {
  requirePrograms(["mmdebstrap"]);
  const { mirror, options } = await aptSettings();
  const command = [
    ...["mmdebstrap", "--mode=root", "--variant=minbase", `--include=${PACKAGES.join(",")}`],
    ...options.map((option) => `--aptopt=${option}`),
    ...DPKG_OPTIONS.map((option) => `--dpkgopt=${option}`),
    SUITE,
  ];
  // A path of its own lets apt's unprivileged user in, and holds no character that apt would misread.
  return `mount --bind . /mnt; cd /; ${quoteAll([...command, "/mnt", mirror])} >&2
    cd /mnt; rm -f etc/apt/apt.conf.d/99mmdebstrap`;
}

/** The Debian mirror that this computer uses, and how its apt reaches and checks it. */
async function aptSettings(): Promise<{ readonly mirror: string; readonly options: readonly string[] }> {
  const [targets, config] = await Promise.all([
    runLocal("apt-get", ["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]),
    runLocal("apt-config", ["dump"]),
  ]);
  const mirror = /^(?:bullseye|bookworm|trixie|forky|stable|testing|sid) (https?:\S+\/debian)\/?$/m.exec(
    targets.stdout,
  );
  const options = config.stdout.match(/^Acquire::(Check-[\w-]+|https?::Proxy) .*$/gim) ?? [];
  return { mirror: mirror?.[1] ?? OFFICIAL_MIRROR, options };
}
