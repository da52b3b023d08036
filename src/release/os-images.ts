import { basename } from "node:path/posix";
import * as z from "zod";
import { type Task, tracked } from "../base/events.ts";
import { jsonObjectIn } from "../base/json.ts";
import type { Cluster } from "../config/cluster.ts";
import { declaredMachines } from "../config/expand.ts";
import { installedSystem, type Os, osOf, SYSTEMS } from "../config/os.ts";
import type { Lock } from "./lock.ts";
import { unexpectedAnswer } from "./remote/http.ts";
import { fetchPinned } from "./upstream/files.ts";
import type { Remote } from "./upstream/remote.ts";

/** `install` is what Flatcar's installer writes to the disk, and `vm` a VM's whole disk. */
export type ImageKind = "kernel" | "initrd" | "rootfs" | "install" | "vm";

export interface OsImage {
  readonly kind: ImageKind;
  readonly url: string;
  readonly digest: string;
}

const FCOS = "https://builds.coreos.fedoraproject.org";
const FCOS_ARCH = { amd64: "x86_64", arm64: "aarch64" } as const;

export function netbootKinds(os: Os): ImageKind[] {
  return ["kernel", "initrd", SYSTEMS[installedSystem(os)].netbootImage];
}

/** Offline. Undefined until the stream's newest has been pinned. */
export function osVersion(lock: Lock, os: Os): string | undefined {
  return os.version ?? lock.get("os", streamKey(os));
}

/** Offline. Undefined until it has been pinned. */
export function pinnedImage(lock: Lock, os: Os, kind: ImageKind): OsImage | undefined {
  const [url, digest] = lock.get("os", imageKey(os, osVersion(lock, os), kind))?.split(" ") ?? [];
  return url && digest ? { kind, url, digest } : undefined;
}

const streamKey = ({ name, stream, architecture }: Os): string => `${name}/${stream}/${architecture}`;
const imageKey = (os: Os, version: string | undefined, kind: ImageKind): string =>
  `${streamKey(os)}/${version}/${kind}`;

/** Pins the version and these images' digests as their makers publish them, unless the lock file has them. */
export async function pinImages(
  lock: Lock,
  remote: Remote,
  os: Os,
  kinds: readonly ImageKind[],
  signal: AbortSignal,
): Promise<OsImage[]> {
  const pinned = kinds.flatMap((kind) => pinnedImage(lock, os, kind) ?? []);
  if (pinned.length === kinds.length) return pinned;
  lock.expectChange(`${os.name} ${os.version ?? os.stream}`);
  const maker = MAKERS[installedSystem(os)](remote, os, signal);
  const version = osVersion(lock, os) ?? (await maker.newest());
  if (!os.version) lock.pin("os", streamKey(os), version);
  const images = await maker.images(version, kinds);
  for (const { kind, url, digest } of images) lock.pin("os", imageKey(os, version, kind), `${url} ${digest}`);
  return images;
}

/** Pins every image that the file's platform installs. */
export async function pinClusterImages(lock: Lock, remote: Remote, signal: AbortSignal): Promise<void> {
  for (const { settings } of declaredMachines(remote.cluster)) {
    const os = osOf(settings);
    await pinImages(lock, remote, os, kindsFor(remote.cluster, os), signal);
  }
}

function kindsFor({ platform }: Cluster, os: Os): ImageKind[] {
  if (platform.metal) return netbootKinds(os);
  return platform.qemu && !platform.qemu.image ? ["vm"] : [];
}

/** The path of the verified image in the cache. */
export function fetchImage(remote: Remote, image: OsImage, task: Task): Promise<string> {
  const step = { id: `os:${image.url}`, summary: `get ${basename(image.url)}` };
  return tracked(task, step, () => fetchPinned(remote, image, step.id, task));
}

interface Maker {
  newest(): Promise<string>;
  images(version: string, kinds: readonly ImageKind[]): Promise<OsImage[]>;
}

const MAKERS = { "fedora-coreos": fedoraCoreOs, flatcar };

function fedoraCoreOs(remote: Remote, { stream, architecture }: Os, signal: AbortSignal): Maker {
  const read = async (url: string): Promise<<T>(schema: z.ZodType<T>, ...path: string[]) => T> => {
    const document: unknown = jsonObjectIn(await remote.text(url, signal));
    return (schema, ...path) => {
      const keys = ["architectures", FCOS_ARCH[architecture], ...path];
      const { data } = schema.safeParse(keys.reduce((value, key) => Object(value)[key], document));
      if (data === undefined) throw unexpectedAnswer(remote.locate(url), `Fedora CoreOS's ${keys.join(".")}`);
      return data;
    };
  };
  return {
    newest: async () => (await read(`${FCOS}/streams/${stream}.json`))(z.string(), "artifacts", "metal", "release"),
    async images(version, kinds) {
      const at = await read(`${FCOS}/prod/streams/${stream}/builds/${version}/release.json`);
      return kinds.map((kind) => {
        const path =
          kind === "vm"
            ? ["qemu", "artifacts", "qcow2.xz", "disk"]
            : ["metal", "artifacts", "pxe", kind === "initrd" ? "initramfs" : kind];
        const { location, sha256 } = at(z.object({ location: z.string(), sha256: z.string() }), "media", ...path);
        return { kind, url: location, digest: `sha256:${sha256}` };
      });
    },
  };
}

function flatcar(remote: Remote, { stream, architecture }: Os, signal: AbortSignal): Maker {
  const base = `https://${stream}.release.flatcar-linux.net/${architecture}-usr`;
  const find = async (url: string, pattern: RegExp, what: string): Promise<string> => {
    const found = pattern.exec(await remote.text(url, signal))?.[1];
    if (found) return found;
    throw unexpectedAnswer(remote.locate(url), what);
  };
  const names: Partial<Record<ImageKind, string>> = {
    kernel: "pxe.vmlinuz",
    initrd: "pxe_image.cpio.gz",
    install: "image.bin.bz2",
    vm: "qemu_uefi_image.img.bz2",
  };
  return {
    newest: () => find(`${base}/current/version.txt`, /^FLATCAR_VERSION=([\d.]+)$/m, "Flatcar's version"),
    images: (version, kinds) =>
      Promise.all(
        kinds.map(async (kind) => {
          const url = `${base}/${version}/flatcar_production_${names[kind]}`;
          const line = new RegExp(`^([0-9a-f]{128}) +${basename(url).replaceAll(".", "\\.")}$`, "m");
          return { kind, url, digest: `sha512:${await find(`${url}.DIGESTS`, line, "a SHA-512 digest")}` };
        }),
      ),
  };
}
