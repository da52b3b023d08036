import { text } from "node:stream/consumers";
import { type Task, tracked } from "../../base/events.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { UserValues } from "../../config/loaded.ts";
import { blobPath, type Descriptor, descriptorOf, OCI_INDEX } from "../assemble/oci.ts";
import { type Extent, extentsOf, readExtent } from "../assemble/tar.ts";
import type { Arch } from "../release.ts";
import { statusFailure } from "../remote/failures.ts";
import { followed, type HttpRequest, type HttpResponse, openHttp, retrying } from "../remote/http.ts";
import { type Manifest, parseManifest } from "../remote/manifest.ts";
import { apiRoot, openRepository, type Repository } from "../remote/repository.ts";
import { type Bundle, type BundlePart, damagedBundle } from "./format.ts";
import { unpackPart } from "./source.ts";

export interface PushedImage {
  /** As pods name it. */
  readonly reference: string;
  /** Such as `registry.example.test/coredns/coredns:v1.12.1`. */
  readonly pushedAs: string;
  readonly digest: string;
  /** False when the registry insisted on an index of only the bundle's architectures, which has another digest. */
  readonly keptDigest: boolean;
}

/** One architecture of one image. */
interface Archive {
  readonly arch: Arch;
  readonly root: Manifest;
  readonly manifest: Manifest;
  readonly blobs: readonly (Descriptor & { readonly path: string; readonly extent: Extent })[];
}

/** Pushes every image under its own path and tag, so that the registry can serve as a mirror of the original ones. */
export async function pushImages(
  bundle: Bundle,
  target: { readonly registry: string; readonly cluster: Cluster; readonly values: UserValues },
  task: Task,
): Promise<PushedImage[]> {
  const { registry, cluster, values } = target;
  const http = openHttp(cluster, values);
  const { host } = new URL(registry);
  const trusted = Object.entries(cluster.registries).flatMap(([name, { mirrors, ca }]) =>
    ca && (name === host || mirrors.some((mirror) => new URL(mirror).host === host)) ? [values.text(ca)] : [],
  );
  const images = bundle.index.parts.filter(({ kind }) => kind === "image");
  const pushed: PushedImage[] = [];
  for (const reference of new Set(images.map(({ identity }) => identity))) {
    const [, path, tag] = /^[^/]+\/([a-z0-9][\w./-]*):([\w.-]+)/.exec(reference) ?? [];
    if (!path || !tag) throw damagedBundle(bundle.path, `${reference} is not an image's name`);
    const repository = openRepository(http, {
      url: `${apiRoot(registry)}/${path}`,
      ca: trusted.join("\n") || undefined,
      pullSecret: cluster.pullSecret && values.secret(cluster.pullSecret),
      access: "pull,push",
    });
    const parts = images.filter(({ identity }) => identity === reference);
    const archives = await Promise.all(parts.map((part) => openArchive(bundle, part, task)));
    const digest = await tracked(task, { id: `push:${reference}`, summary: `push ${path}:${tag}` }, () =>
      pushImage(repository, tag, archives, task.signal),
    );
    const pushedAs = `${host}/${new URL(repository.url).pathname.replace(/^.*?\/v2\//, "")}:${tag}`;
    pushed.push({ reference, pushedAs, digest, keptDigest: !reference.includes("@") || reference.endsWith(digest) });
  }
  return pushed;
}

async function openArchive(bundle: Bundle, part: BundlePart, task: Task): Promise<Archive> {
  const { path } = await unpackPart(bundle, part, task);
  const extents = await extentsOf(path);
  const present = <T>(value: T | undefined | false): T => {
    if (!value) throw damagedBundle(bundle.path, `${part.name} is not a whole image`);
    return value;
  };
  const read = async (member: string): Promise<Manifest> =>
    present(parseManifest(await text(readExtent(path, present(extents.get(member))))));
  const heldChild = (parent: Manifest): Promise<Manifest> | Manifest =>
    "manifests" in parent
      ? read(present(parent.manifests.map(({ digest }) => blobPath(digest)).find((member) => extents.has(member))))
      : parent;
  const root = await heldChild(await read("index.json"));
  const manifest = await heldChild(root);
  const blobs = present("layers" in manifest && [manifest.config, ...manifest.layers]).map((blob) => ({
    ...blob,
    path,
    extent: present(extents.get(blobPath(blob.digest))),
  }));
  return { arch: part.arch, root, manifest, blobs };
}

/** Returns the digest that the tag then has. */
async function pushImage(
  repository: Repository,
  tag: string,
  archives: readonly Archive[],
  signal: AbortSignal,
): Promise<string> {
  const send = (request: Omit<HttpRequest, "signal">, ...expected: number[]): Promise<HttpResponse> =>
    retrying(signal, async () => {
      const response = await repository.send({ ...request, signal });
      response.discard();
      if (expected.includes(response.status)) return response;
      throw statusFailure(response.status, response.url);
    });
  const put = (name: string, { text, descriptor }: Pick<Manifest, "text" | "descriptor">, ...tolerated: number[]) => {
    const headers = { "content-type": descriptor.mediaType };
    return send({ url: `manifests/${name}`, method: "PUT", headers, body: () => Buffer.from(text) }, 201, ...tolerated);
  };

  for (const { blobs, manifest } of archives) {
    for (const { digest, path, extent } of blobs) {
      if ((await send({ url: `blobs/${digest}`, method: "HEAD" }, 200, 404)).status === 200) continue;
      const started = await send({ url: "blobs/uploads/", method: "POST" }, 202);
      const upload = followed(started.url, started.header("location") ?? "");
      upload.searchParams.set("digest", digest);
      const headers = { "content-type": "application/octet-stream", "content-length": `${extent.size}` };
      await send({ url: upload.href, method: "PUT", headers, body: () => readExtent(path, extent) }, 201);
    }
    await put(manifest.descriptor.digest, manifest);
  }

  // Most registries refuse an index that names architectures which they do not hold.
  const [{ root }] = archives as [Archive];
  const shared = archives.every((archive) => archive.root.text === root.text);
  if (shared && (await put(tag, root, 400, 404)).status === 201) return root.descriptor.digest;
  const manifests = archives.map(({ arch, manifest }) => ({
    ...manifest.descriptor,
    platform: { os: "linux", architecture: arch },
  }));
  const reduced = JSON.stringify({ schemaVersion: 2, mediaType: OCI_INDEX, manifests });
  const descriptor = descriptorOf(OCI_INDEX, reduced);
  await put(tag, { text: reduced, descriptor });
  return descriptor.digest;
}
