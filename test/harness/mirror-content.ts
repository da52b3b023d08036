import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import { type Components, PACKAGED } from "../../src/config/versions.ts";
import { buildImage } from "../../src/release/assemble/build.ts";
import { type Descriptor, descriptorOf, OCI_INDEX, writeImage } from "../../src/release/assemble/oci.ts";
import { executableOf, IMAGE_RECIPES, PROGRAM_RECIPES, VERSIONED_BY } from "../../src/release/assemble/recipes.ts";
import { writeTree } from "../../src/release/assemble/tar.ts";
import { Lock } from "../../src/release/lock.ts";
import { noPins, type Pins } from "../../src/release/lock-format.ts";
import { downloadDeb } from "../../src/release/packages/debian.ts";
import { packagesSource } from "../../src/release/packages/source.ts";
import { ARCHITECTURES, type Arch, type ImageName, type ProgramName, type Release } from "../../src/release/release.ts";
import { snapshotUrl } from "../../src/release/upstream/keepalived.ts";
import { Command } from "./command.ts";
import { debianPins, NATIVE, type Registry } from "./registry.ts";
import { scratchDirectory } from "./scratch.ts";
import { sidTree, versionIn } from "./sid.ts";

export const MIRRORED_VERSION = "1.34.3";

export interface MirrorContent {
  /** This computer's architecture gets the `packages` source's programs and images. All else is a line of text. */
  readonly runnable: boolean;
  /** Adds Debian's packages for keepalived. */
  readonly keepalived?: boolean;
}

/** Upstream's Node.js is one file, as the one that runs the tests is, and conda-forge's is not. */
const VERSIONS: Components = { ...PACKAGED, node: process.versions.node };

const TAKEOVER_PODS: Readonly<Record<Exclude<ProgramName, "node">, readonly string[]>> = {
  kubelet: ["kubelet"],
  kubectl: ["kubectl"],
  containerd: ["containerd", "containerd-shim-runc-v2", "ctr", "runc"],
  cni: ["bridge", "host-local", "loopback", "portmap"],
  "etcd-tools": ["etcdctl", "etcdutl"],
};

// Names and layouts are spelled out here, not taken from the catalogue, so that a slip in either shows.
const IMAGES: readonly (readonly [ImageName, repository: string, tag: string])[] = [
  ["etcd", "etcd", `${VERSIONS.etcd}-0`],
  ["kube-apiserver", "kube-apiserver", `v${MIRRORED_VERSION}`],
  ["kube-controller-manager", "kube-controller-manager", `v${MIRRORED_VERSION}`],
  ["kube-scheduler", "kube-scheduler", `v${MIRRORED_VERSION}`],
  ["kube-proxy", "kube-proxy", `v${MIRRORED_VERSION}`],
  ["coredns", "coredns/coredns", `v${VERSIONS.coredns}`],
  ["pause", "pause", VERSIONS.pause],
  ["haproxy", "library/haproxy", `${VERSIONS.haproxy}-alpine`],
  ["probe", "library/busybox", VERSIONS.busybox],
];

/** Each lays out the folder that `$FROM` holds the programs in as the project's release page does. Big files are not deflated. */
const PUBLISH_RUNTIME = `
  enter() { mkdir -p "$ROOT/$1"; cd "$ROOT/$1"; }
  store='process.stdin.pipe(zlib.createGzip({ level: 0, chunkSize: 1 << 20 })).pipe(process.stdout)'
  pack() { file=$1; shift; tar -cf - "$@" | if [ -n "$NODE" ]; then "$NODE" -e "$store"; else gzip; fi >"$file"; }
  enter github.com/opencontainers/runc/releases/download/v$runc
  mv "$FROM/containerd/bin/runc" runc.$arch
  { printf -- '-----BEGIN PGP SIGNED MESSAGE-----\\nHash: SHA256\\n\\n'; sha256sum runc.a*; } >runc.sha256sum
  enter github.com/containerd/containerd/releases/download/v$containerd
  pack containerd-static-$containerd-linux-$arch.tar.gz -C "$FROM/containerd" bin; sha256sum $file >$file.sha256sum
  enter github.com/containernetworking/plugins/releases/download/v$cni
  echo text >"$FROM/cni/bin/LICENSE"
  pack cni-plugins-linux-$arch-v$cni.tgz -C "$FROM/cni/bin" .; sha256sum $file >$file.sha256
`;
const PUBLISH = `${PUBLISH_RUNTIME}
  enter dl.k8s.io/release; printf v$kubernetes >stable-\${kubernetes%.*}.txt
  enter dl.k8s.io/release/v$kubernetes/bin/linux/$arch
  for name in kubelet kubectl; do mv "$FROM/$name/bin/$name" .; sha256sum $name | head -c 64 >$name.sha256; done
  enter github.com/etcd-io/etcd/releases/download/v$etcd
  top=etcd-v$etcd-linux-$arch; mv "$FROM/etcd-tools/bin" "$FROM/$top"; echo text >"$FROM/$top/README.md"
  pack $top.tar.gz -C "$FROM" $top; sha256sum $file >>SHA256SUMS
  enter nodejs.org/dist/v$node
  top=node-v$node-linux-$(echo $arch | sed s/amd64/x64/); mkdir -p "$FROM/$top/bin" "$FROM/$top/include/node"
  if [ -n "$NODE" ]; then cp "$NODE" "$FROM/$top/bin/node"; else echo "node $arch" >"$FROM/$top/bin/node"; fi
  ln -s ../lib/npm-cli.js "$FROM/$top/bin/npm"
  pack $top.tar.gz -C "$FROM" $top; sha256sum $file >>SHASUMS256.txt
`;

export async function fillMirror(
  { root, registry, pins }: { root: string; registry: Registry; pins: Pins },
  content: MirrorContent,
): Promise<void> {
  const packages = packagesSource({ lock: new Lock("", noPins(), false), afresh: false });
  const release = content.runnable
    ? await packages.resolve(MIRRORED_VERSION, quietTask)
    : packages.describe(MIRRORED_VERSION);
  const artifacts = packages.artifacts(release);
  const isReal = (arch: Arch): boolean => content.runnable && arch === NATIVE;
  for (const [name, version] of Object.entries(VERSIONS)) pins.components.set(`${MIRRORED_VERSION}/${name}`, version);

  const publishFiles = async (): Promise<void> => {
    for (const arch of ARCHITECTURES) {
      const from = scratchDirectory("programs");
      for (const name of Object.keys(TAKEOVER_PODS) as (keyof typeof TAKEOVER_PODS)[]) {
        const tar = isReal(arch)
          ? (await artifacts.program(name, arch, quietTask)).path
          : await standInProgram(name, arch);
        await untar(tar, join(from, name));
      }
      const env = { PATH: process.env.PATH, ROOT: root, FROM: from, NODE: isReal(arch) ? process.execPath : "" };
      await new Command(["sh", "-ec", PUBLISH], {
        env: { ...env, ...VERSIONS, kubernetes: MIRRORED_VERSION, arch },
      }).succeeds();
    }
  };
  const publishImages = async (): Promise<void> => {
    for (const [name, repository, tag] of IMAGES) {
      const manifests: object[] = [];
      for (const arch of ARCHITECTURES) {
        const tar = isReal(arch)
          ? (await artifacts.image(name, arch, quietTask)).path
          : await standInImage(release, name, arch);
        manifests.push({ ...(await store(registry, repository, tar)), platform: { os: "linux", architecture: arch } });
      }
      tagIndex(registry, repository, tag, manifests);
    }
  };
  await Promise.all([publishFiles(), publishImages(), content.keepalived && publishKeepalived(root, pins)]);
}

/** Adds Debian sid's containerd 2, runc, CNI plugins and HAProxy, for this computer's architecture. Gives their versions. */
export async function publishSid({
  root,
  registry,
}: {
  root: string;
  registry: Registry;
}): Promise<Partial<Components>> {
  const [tree, from] = [await sidTree(), scratchDirectory("programs")];
  const names = ["containerd", "runc", "cni", "haproxy"] as const;
  const versions = Object.fromEntries(names.map((name) => [name, versionIn(tree, VERSIONED_BY[name])]));
  for (const name of ["containerd", "cni"] as const) {
    for (const [to, path] of Object.entries(PROGRAM_RECIPES[name].executables))
      cpSync(join(tree, path), join(from, name, to));
  }
  const env = { PATH: process.env.PATH, ROOT: root, FROM: from, NODE: process.execPath, arch: NATIVE, ...versions };
  await new Command(["sh", "-ec", PUBLISH_RUNTIME], { env }).succeeds();

  const [tar, tag] = [join(from, "image.tar"), `${versions.haproxy}-alpine`];
  const image = { version: tag, reference: tag, storeName: tag, executable: executableOf(IMAGE_RECIPES.haproxy) };
  await buildImage(tar, IMAGE_RECIPES.haproxy, [tree], { image, arch: NATIVE });
  const manifest = await store(registry, "library/haproxy", tar);
  tagIndex(registry, "library/haproxy", tag, [{ ...manifest, platform: { os: "linux", architecture: NATIVE } }]);
  return versions;
}

function tagIndex(registry: Registry, repository: string, tag: string, manifests: readonly object[]): void {
  const index = JSON.stringify({ schemaVersion: 2, mediaType: OCI_INDEX, manifests });
  const [{ digest }, file] = [descriptorOf(OCI_INDEX, index), join(scratchDirectory("index"), "index")];
  writeFileSync(file, index);
  registry.add(repository, digest, file);
  registry.tag(repository, tag, digest);
}

/** Debian's mirrors have only today's packages, so the lock file pins those in place of Bootkeel's own list. */
async function publishKeepalived(root: string, pins: Pins): Promise<void> {
  const now = new Date();
  for (const pin of Object.values(await debianPins(IMAGE_RECIPES.keepalived.debian))) {
    const [path = "", digest = ""] = pin.split(" ");
    const url = snapshotUrl(path, now);
    const file = join(root, url.replace("https://", ""));
    mkdirSync(dirname(file), { recursive: true });
    renameSync(await downloadDeb(pin, root, quietTask.signal), file);
    pins.files.set(url, digest);
  }
}

async function standInProgram(name: keyof typeof TAKEOVER_PODS, arch: Arch): Promise<string> {
  const tar = join(scratchDirectory("stand-in"), "program.tar");
  await writeTree(
    tar,
    TAKEOVER_PODS[name].map((file) => ({ path: `bin/${file}`, content: `${file} ${arch}\n`.repeat(1000) })),
  );
  return tar;
}

async function standInImage(release: Release, name: ImageName, arch: Arch): Promise<string> {
  const tar = join(scratchDirectory("stand-in"), "image.tar");
  await writeImage(tar, release.images[name], arch, { files: [{ path: "name", content: `${name} ${arch}\n` }] });
  return tar;
}

/** Puts an archive's blobs in the registry, and gives its manifest's descriptor. */
async function store(registry: Registry, repository: string, tar: string): Promise<Descriptor> {
  const layout = scratchDirectory("image");
  await untar(tar, layout);
  for (const hex of readdirSync(join(layout, "blobs/sha256"))) {
    registry.add(repository, `sha256:${hex}`, join(layout, "blobs/sha256", hex));
  }
  const { mediaType, digest, size } = JSON.parse(readFileSync(join(layout, "index.json"), "utf8")).manifests[0];
  return { mediaType, digest, size };
}

async function untar(tar: string, directory: string): Promise<void> {
  mkdirSync(directory, { recursive: true });
  await new Command(["tar", "-xf", tar, "-C", directory]).succeeds();
}
