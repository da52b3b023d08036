import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID, sign, X509Certificate } from "node:crypto";
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:https";
import { dirname, join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import { createAuthority, issueLeaf } from "../../src/pki/issue.ts";
import { cachedAnswer } from "../../src/release/cache.ts";
import { debianTree, findDebianPins } from "../../src/release/packages/debian.ts";
import type { Arch } from "../../src/release/release.ts";
import { listen } from "./loopback.ts";
import { scratchDirectory } from "./scratch.ts";

export const NATIVE: Arch = process.arch === "arm64" ? "arm64" : "amd64";
export const REGISTRY_PASSWORD = "c0rrect:horse";
const DAY = 86_400_000;

export function debianPins(names: readonly string[]): Promise<Record<string, string>> {
  const { signal } = quietTask;
  return cachedAnswer(`test debian ${NATIVE} ${names}`, DAY, signal, () => findDebianPins(names, NATIVE, signal));
}

/** Debian's docker-registry on loopback, with a private CA, and a token service that wants a password. */
export class Registry {
  readonly #storage: string;
  readonly #process: ChildProcess;
  readonly #tokens: Server;
  readonly ca: string;
  /** `host:port` */
  readonly address: string;
  /** The registry's and the token service's. */
  readonly ports: readonly number[];

  private constructor(parts: {
    storage: string;
    child: ChildProcess;
    tokens: Server;
    ca: string;
    host: string;
    ports: number[];
  }) {
    this.#storage = parts.storage;
    this.#process = parts.child;
    this.#tokens = parts.tokens;
    this.ca = parts.ca;
    this.address = `${parts.host}:${parts.ports[0]}`;
    this.ports = parts.ports;
  }

  /** `host` is how clients will name it: a tunnel or proxy must bring that to loopback. */
  static async start(host = "127.0.0.1"): Promise<Registry> {
    const directory = scratchDirectory("registry");
    const options = { now: new Date(), lifetimeMs: DAY, algorithm: "ecdsa" as const };
    const authority = await createAuthority("test registry CA", options);
    const leaf = await issueLeaf(authority, { commonName: "registry", names: [host], usages: ["server"] }, options);
    const tls = { cert: leaf.cert, key: leaf.key.reveal() };
    const tokens = tokenService(tls);
    const tokenPort = await listen(tokens);
    const written = (name: string, content: string): string => {
      writeFileSync(join(directory, name), content);
      return join(directory, name);
    };
    const token = { realm: `https://${host}:${tokenPort}/token`, service: "test", issuer: "test" };
    const config = {
      version: "0.1",
      log: { accesslog: { disabled: true } },
      storage: { filesystem: { rootdirectory: directory } },
      http: {
        addr: "127.0.0.1:0",
        tls: { certificate: written("tls.crt", tls.cert), key: written("tls.key", tls.key) },
      },
      auth: { token: { ...token, rootcertbundle: written("ca.crt", authority.cert) } },
    };
    const tree = await debianTree((await debianPins(["docker-registry"]))["docker-registry"] ?? "", quietTask.signal);
    const serve = [join(tree, "usr/bin/docker-registry"), "serve", written("config.yml", JSON.stringify(config))];
    const child = spawn("setpriv", ["--pdeathsig", "KILL", ...serve], { stdio: ["ignore", "ignore", "pipe"] });
    const ports = [await listeningPort(child), tokenPort];
    return new Registry({
      storage: join(directory, "docker/registry/v2"),
      child,
      tokens,
      ca: authority.cert,
      host,
      ports,
    });
  }

  get url(): string {
    return `https://${this.address}`;
  }

  pullSecret(password = REGISTRY_PASSWORD): string {
    return JSON.stringify({ auths: { [this.address]: { auth: btoa(`operator:${password}`) } } });
  }

  blobFile(digest: string): string {
    const hex = digest.replace("sha256:", "");
    return join(this.#storage, "blobs/sha256", hex.slice(0, 2), hex, "data");
  }

  /** Moves a file straight into the registry's storage, which is quick and owes nothing to Bootkeel's own push. */
  add(repository: string, digest: string, file: string): void {
    mkdirSync(dirname(this.blobFile(digest)), { recursive: true });
    renameSync(file, this.blobFile(digest));
    for (const kind of ["_layers", "_manifests/revisions"])
      this.#link(`${repository}/${kind}/${digest.replace(":", "/")}`, digest);
  }

  tag(repository: string, tag: string, digest: string): void {
    this.#link(`${repository}/_manifests/tags/${tag}/current`, digest);
  }

  stop(): void {
    this.#process.kill("SIGKILL");
    this.#tokens.close().closeAllConnections();
  }

  #link(path: string, digest: string): void {
    mkdirSync(join(this.#storage, "repositories", path), { recursive: true });
    writeFileSync(join(this.#storage, "repositories", path, "link"), digest);
  }
}

function listeningPort(child: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    let log = "";
    child.on("exit", () => reject(new Error(`docker-registry ended:\n${log}`)));
    child.stderr?.on("data", (text) => {
      log = (log + text).slice(-4000);
      const port = /listening on 127\.0\.0\.1:(\d+),/.exec(log)?.[1];
      if (port) resolve(Number(port));
    });
  });
}

/** Grants exactly the scope that is asked for, in a token that the registry checks against the CA. */
function tokenService(tls: { cert: string; key: string }): Server {
  const encoded = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");
  const header = encoded({ typ: "JWT", alg: "ES256", x5c: [new X509Certificate(tls.cert).raw.toString("base64")] });
  return createServer(tls, (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(`operator:${REGISTRY_PASSWORD}`)}`)
      return response.writeHead(401).end();
    const query = new URLSearchParams(request.url?.split("?")[1]);
    const [type, name, actions = ""] = query.get("scope")?.split(":") ?? [];
    const now = Math.floor(Date.now() / 1000);
    const access = [{ type, name, actions: actions.split(",") }];
    const claims = { iss: "test", aud: query.get("service"), nbf: now - 60, exp: now + 600, jti: randomUUID(), access };
    const signed = `${header}.${encoded(claims)}`;
    const signature = sign("sha256", Buffer.from(signed), { key: tls.key, dsaEncoding: "ieee-p1363" });
    return response.end(JSON.stringify({ token: `${signed}.${signature.toString("base64url")}` }));
  });
}
