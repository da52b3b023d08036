import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { type Descriptor, descriptorOf, OCI_INDEX, OCI_MANIFEST } from "../../src/release/assemble/oci.ts";
import { listen } from "./loopback.ts";
import { NATIVE, type Registry } from "./registry.ts";
import { scratchDirectory } from "./scratch.ts";

export const PROXIED_MIRROR = "http://debian.example.test/";

/** The loopback port of an HTTP proxy, for the running test, that answers every request from this Debian mirror. */
export function debianProxy(mirror: string): Promise<number> {
  const proxy = createServer(async (request, response) => {
    const answer = await fetch(mirror.replace(/\/$/, "") + new URL(String(request.url)).pathname);
    response.writeHead(answer.status).end(Buffer.from(await answer.arrayBuffer()));
  });
  onTestFinished(() => proxy.close().closeAllConnections());
  return listen(proxy);
}

/** Debian's minimal system in one layer, as the official image is, under an index. Its apt uses `ownMirror`. */
export function publishDebian(
  registry: Registry,
  mirror: string,
  aptOptions: readonly string[],
  ownMirror = mirror,
): void {
  const directory = scratchDirectory("image");
  const add = (mediaType: string, content: Buffer | object): Descriptor => {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const descriptor = descriptorOf(mediaType, bytes);
    writeFileSync(join(directory, "blob"), bytes);
    registry.add("library/debian", descriptor.digest, join(directory, "blob"));
    return descriptor;
  };
  const [tar, source] = [join(directory, "root.tar"), `deb ${mirror} trixie main`];
  const options = [
    ...aptOptions.map((line) => `--aptopt=${line}`),
    "--dpkgopt=force-unsafe-io",
    `--customize-hook=echo deb ${ownMirror} trixie main >"$1/etc/apt/sources.list"`,
  ];
  execFileSync("unshare", ["--mount", "mmdebstrap", "--quiet", "--variant=minbase", ...options, "trixie", tar, source]);
  const rootfs = { type: "layers", diff_ids: [descriptorOf("", readFileSync(tar)).digest] };
  execFileSync("gzip", ["-1", tar]);
  const platform = { os: "linux", architecture: NATIVE };
  const manifest = add(OCI_MANIFEST, {
    schemaVersion: 2,
    mediaType: OCI_MANIFEST,
    config: add("application/vnd.oci.image.config.v1+json", { ...platform, rootfs, config: {} }),
    layers: [add("application/vnd.oci.image.layer.v1.tar+gzip", readFileSync(`${tar}.gz`))],
  });
  const index = add(OCI_INDEX, { schemaVersion: 2, mediaType: OCI_INDEX, manifests: [{ ...manifest, platform }] });
  registry.tag("library/debian", "13", index.digest);
}
