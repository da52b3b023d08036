import { rm, stat } from "node:fs/promises";
import { digestOfFile, sha256 } from "../../base/digest.ts";
import type { Arch, Image } from "../release.ts";
import type { Assembly } from "./recipes.ts";
import { type Entry, writeTree } from "./tar.ts";

export const OCI_INDEX = "application/vnd.oci.image.index.v1+json";
export const OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json";

export interface Descriptor {
  readonly mediaType: string;
  readonly digest: string;
  readonly size: number;
}

export function descriptorOf(mediaType: string, content: Buffer | string): Descriptor {
  return { mediaType, digest: `sha256:${sha256(content)}`, size: Buffer.byteLength(content) };
}

export function blobPath(digest: string): string {
  return `blobs/${digest.replace(":", "/")}`;
}

/** An OCI layout in a tar, which containerd imports under `storeName`. */
export function writeOciArchive(
  destination: string,
  storeName: string,
  root: Descriptor,
  blobs: readonly Entry[],
): Promise<void> {
  const manifests = [{ ...root, annotations: { "io.containerd.image.name": storeName } }];
  return writeTree(destination, [
    { path: "oci-layout", content: JSON.stringify({ imageLayoutVersion: "1.0.0" }) },
    { path: "index.json", content: JSON.stringify({ schemaVersion: 2, mediaType: OCI_INDEX, manifests }) },
    ...blobs,
  ]);
}

type ImageContent = Pick<Assembly, "arguments" | "user"> & { readonly files: readonly Entry[] };

/** An image of one layer, left uncompressed because machines import it far more often than it travels. */
export async function writeImage(destination: string, image: Image, arch: Arch, content: ImageContent): Promise<void> {
  const layerFile = `${destination}.layer`;
  await writeTree(layerFile, content.files);
  const layer = {
    mediaType: "application/vnd.oci.image.layer.v1.tar",
    digest: `sha256:${await digestOfFile(layerFile)}`,
    size: (await stat(layerFile)).size,
  };
  const configText = JSON.stringify({
    architecture: arch,
    os: "linux",
    config: {
      Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
      Entrypoint: [image.executable, ...(content.arguments ?? [])],
      User: content.user,
    },
    rootfs: { type: "layers", diff_ids: [layer.digest] },
  });
  const config = descriptorOf("application/vnd.oci.image.config.v1+json", configText);
  const manifestText = JSON.stringify({ schemaVersion: 2, mediaType: OCI_MANIFEST, config, layers: [layer] });
  const manifest = descriptorOf(OCI_MANIFEST, manifestText);
  await writeOciArchive(destination, image.storeName, manifest, [
    { path: blobPath(manifest.digest), content: manifestText },
    { path: blobPath(config.digest), content: configText },
    { path: blobPath(layer.digest), file: layerFile },
  ]);
  await rm(layerFile);
}
