import { createReadStream, statSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { join } from "node:path";
import type { JsonObject } from "../../src/base/json.ts";
import { formatLock, noPins, type Pins } from "../../src/release/lock-format.ts";
import { listen } from "./loopback.ts";
import { fillMirror, MIRRORED_VERSION, type MirrorContent } from "./mirror-content.ts";
import { Registry } from "./registry.ts";
import { scratchDirectory } from "./scratch.ts";

const DOWNLOAD_HOSTS = ["dl.k8s.io", "github.com", "nodejs.org", "snapshot.debian.org"];

/** Returns true if it has dealt with the request. `file` is what would have been served. */
export type Fault = (request: IncomingMessage, response: ServerResponse, file: string) => boolean;

/** Upstream's download servers and registries, on loopback. `https://HOST/PATH` is at `/HOST/PATH`. */
export class Mirror {
  readonly registry: Registry;
  /** Paths, each followed by its range if it had one. */
  readonly requests: string[] = [];
  readonly root = scratchDirectory("mirror");
  fault: Fault | undefined;
  readonly #server = createServer((request, response) => this.#serve(request, response));
  readonly #pins: Pins = noPins();
  readonly #host: string;
  #port = 0;

  private constructor(host: string, registry: Registry) {
    this.#host = host;
    this.registry = registry;
  }

  /** `host` is how clients will name it: a tunnel or proxy must bring that to loopback. */
  static async start(content: MirrorContent, host = "127.0.0.1"): Promise<Mirror> {
    const mirror = new Mirror(host, await Registry.start(host));
    mirror.#port = await listen(mirror.#server);
    await fillMirror({ root: mirror.root, registry: mirror.registry, pins: mirror.#pins }, content);
    return mirror;
  }

  get ports(): readonly number[] {
    return [this.#port, ...this.registry.ports];
  }

  /** The cluster file's `kubernetes`. Every host of upstream's is replaced, so none is ever asked. */
  get kubernetes(): JsonObject & { readonly mirrors: Record<string, string> } {
    const downloads = DOWNLOAD_HOSTS.map((host) => [`https://${host}`, `http://${this.#host}:${this.#port}/${host}`]);
    const registries = ["registry.k8s.io", "registry-1.docker.io"].map((host) => [
      `https://${host}`,
      this.registry.url,
    ]);
    return {
      version: MIRRORED_VERSION,
      source: "upstream",
      mirrors: Object.fromEntries([...downloads, ...registries]),
    };
  }

  /** The keys of a cluster file that installs from here, once `prepare` has run in its folder. */
  get cluster(): JsonObject {
    const registries = { [this.registry.address]: { ca: this.registry.ca } };
    return { kubernetes: this.kubernetes, registries, pullSecret: { file: "pull-secret.json" } };
  }

  /** Writes the pull secret, and a lock file with the versions that are really served in place of the table's. */
  prepare(directory: string): void {
    writeFileSync(join(directory, "pull-secret.json"), this.registry.pullSecret());
    writeFileSync(join(directory, "test.lock"), formatLock(this.#pins));
  }

  stop(): void {
    this.registry.stop();
    this.#server.close().closeAllConnections();
  }

  #serve(request: IncomingMessage, response: ServerResponse): void {
    const { pathname } = new URL(request.url ?? "", "http://mirror.test");
    const { range } = request.headers;
    this.requests.push(range ? `${pathname} ${range}` : pathname);
    const file = join(this.root, pathname.replace(/^\/assets/, ""));
    // GitHub keeps release files elsewhere.
    if (pathname.startsWith("/github.com/"))
      return void response.writeHead(302, { location: `/assets${pathname}` }).end();
    if (this.fault?.(request, response, file)) return;
    const size = statSync(file, { throwIfNoEntry: false })?.size;
    const start = Number(/^bytes=(\d+)-$/.exec(range ?? "")?.[1] ?? 0);
    if (size === undefined || start >= size) return void response.writeHead(size === undefined ? 404 : 416).end();
    const partial = range ? { "content-range": `bytes ${start}-${size - 1}/${size}` } : {};
    response.writeHead(range ? 206 : 200, { "content-length": size - start, ...partial });
    createReadStream(file, { start, highWaterMark: 1 << 20 }).pipe(response);
  }
}
