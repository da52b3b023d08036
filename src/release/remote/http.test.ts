import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import net, { connect } from "node:net";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { clusterOf } from "../../../test/harness/cluster-file.ts";
import { eventually } from "../../../test/harness/command.ts";
import { listen } from "../../../test/harness/loopback.ts";
import { makeAuthority, P256 } from "../../../test/harness/own-authority.ts";
import { scratchFolder } from "../../../test/harness/trust.ts";
import { sha256 } from "../../base/digest.ts";
import { quietTask } from "../../base/events.ts";
import { findProgram } from "../../base/find-program.ts";
import { Secret } from "../../base/secret.ts";
import { issueLeaf } from "../../pki/issue.ts";
import { cachePath } from "../cache.ts";
import { download } from "./download.ts";
import { credentialsIn, dispatcherFor, documentOf, followed, openHttp } from "./http.ts";
import { authorizationFor, parseChallenge } from "./registry-auth.ts";
import { openRepository } from "./repository.ts";

const { signal } = quietTask;
const http = openHttp(clusterOf(""), { text: String, secret: (value) => Secret.of(String(value)) });

beforeEach(() => void vi.stubEnv("XDG_CACHE_HOME", scratchFolder()));

async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${await listen(server)}`;
}

async function fetchContent(host: string): Promise<string> {
  const url = `http://${host}/file`;
  const wanted = { url, digest: `sha256:${sha256("content")}`, progress: { id: "", detail: "" } };
  return readFileSync(
    await download({ ...wanted, get: (headers) => http({ url, headers, signal }) }, quietTask),
    "utf8",
  );
}

/** Sends the start of the file, and cuts the connection once the client has stored that. */
async function breakOff(response: ServerResponse, part: string): Promise<void> {
  const partial = cachePath("partial", `sha256-${sha256("content")}`);
  response.writeHead(200, { "content-length": 7 }).write(part);
  await eventually(() => expect(readFileSync(partial, "utf8")).toBe(part), 20).finally(() => response.destroy());
}

test("a mirror's credentials go to it, and not to where it redirects", async () => {
  const storage = await serve((request, response) => response.end(`got ${request.headers.authorization}`));
  const mirror = await serve((request, response) => {
    const known = request.headers.authorization === `Basic ${btoa("me:p@ss")}`;
    response.writeHead(known ? 307 : 401, { location: `http://${storage}/blob` }).end();
  });
  expect(`${await documentOf(await http({ url: `http://me:p%40ss@${mirror}/`, signal }))}`).toBe("got undefined");
});

test("a redirect may neither drop TLS nor go on for ever", async () => {
  expect(() => followed(new URL("https://a.test/"), "http://a.test/")).toThrow(/not HTTPS/);
  const host = await serve((_request, response) => response.writeHead(302, { location: "/" }).end());
  await expect(http({ url: `http://${host}/`, signal })).rejects.toThrow(/in a circle/);
});

test.skipIf(!findProgram("openssl"))("the CA that is given for a server may be an intermediate", async () => {
  const folder = scratchFolder();
  await makeAuthority(folder, "parent");
  await makeAuthority(folder, "own", P256, "parent");
  const [ca = "", key = ""] = ["own.crt", "own.key"].map((name) => readFileSync(join(folder, name), "utf8"));
  const issue = { now: new Date(), lifetimeMs: 86_400_000, algorithm: "ecdsa" } as const;
  const request = { commonName: "mirror", names: ["127.0.0.1"], usages: ["server"] } as const;
  const leaf = await issueLeaf({ cert: ca, key: Secret.of(key) }, request, issue);
  const server = createTlsServer({ cert: leaf.cert, key: leaf.key.reveal() }, (_request, response) =>
    response.end("ok"),
  );
  onTestFinished(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${await listen(server)}/`;
  expect(`${await documentOf(await http({ url, ca, signal }))}`).toBe("ok");
  await expect(http({ url, signal })).rejects.toThrow();
});

test("a server that is down is named", async () => {
  // A port that was only freed could go to another test's server. This one is held, and nothing listens on it.
  const port = Number((await serve(() => {})).split(":")[1]);
  const holder = connect({ host: "127.0.0.1", port, localAddress: "127.0.0.1" }).on("error", () => {});
  onTestFinished(() => void holder.destroy());
  await once(holder, "connect");
  await expect(fetchContent(`127.0.0.1:${holder.localPort}`)).rejects.toMatchObject({ code: "release.unreachable" });
});

test("a busy server is asked again, but not for ever", async () => {
  let asked = 0;
  expect(
    await fetchContent(await serve((_request, response) => response.writeHead(asked++ ? 200 : 503).end("content"))),
  ).toBe("content");
  vi.stubEnv("XDG_CACHE_HOME", scratchFolder());
  const limited = await serve((_request, response) => response.writeHead(429).end());
  await expect(fetchContent(limited)).rejects.toMatchObject({ fix: expect.stringContaining("limits") });
});

test("a server that ignores ranges starts the file again", async () => {
  const host = await serve((request, response) => {
    if (request.headers.range) response.end("content");
    else void breakOff(response, "con");
  });
  expect(await fetchContent(host)).toBe("content");
});

test("a bad part left by an earlier run is thrown away", async () => {
  const broken = await serve((request, response) => {
    if (request.headers.range) response.writeHead(403).end();
    else void breakOff(response, "XXX");
  });
  await expect(fetchContent(broken)).rejects.toMatchObject({ code: "release.denied" });
  const sound = await serve(({ headers }, response) =>
    response.writeHead(headers.range ? 206 : 200).end(headers.range ? "tent" : "content"),
  );
  expect(await fetchContent(sound)).toBe("content");
});

test("a registry with basic authentication gets the pull secret only once it asks", async () => {
  const seen: unknown[] = [];
  const host = await serve(({ headers }, response) => {
    seen.push(headers.authorization);
    response.writeHead(headers.authorization ? 200 : 401, { "www-authenticate": 'Basic realm="x"' }).end();
  });
  const pullSecret = Secret.of(JSON.stringify({ auths: { [host]: { username: "me", password: "pass" } } }));
  const repository = openRepository(http, {
    url: `http://${host}/v2/pause`,
    ca: undefined,
    pullSecret,
    access: "pull",
  });
  for (const url of ["manifests/a", "manifests/b"]) await documentOf(await repository.send({ url, signal }));
  expect(seen).toEqual([undefined, `Basic ${btoa("me:pass")}`, `Basic ${btoa("me:pass")}`]);
});

test("a pull secret's entry is for one host, under any of Docker Hub's names", () => {
  const secret = Secret.of(JSON.stringify({ auths: { "https://index.docker.io/v1/": { auth: "aHVi" } } }));
  expect(authorizationFor("registry-1.docker.io", secret)).toBe("Basic aHVi");
  expect(authorizationFor("registry.k8s.io", secret)).toBeUndefined();
  expect(() => authorizationFor("a.test", Secret.of("hunter2"))).toThrow(
    /^pullSecret is not a Docker config.json with an `auths` section$/,
  );
});

test("a challenge's values may hold commas", () => {
  expect(parseChallenge('Bearer realm="https://a.test/token",service=hub, scope="repository:a:pull,push"')).toEqual({
    scheme: "bearer",
    parameters: new Map(
      Object.entries({ realm: "https://a.test/token", service: "hub", scope: "repository:a:pull,push" }),
    ),
  });
});

test("a bare % in a URL's password stands for itself", () => {
  expect(credentialsIn(new URL("http://me:100%sure%40@proxy.example.test"))).toBe(`Basic ${btoa("me:100%sure@")}`);
});

test("each address of a host gets seconds to answer, not Node's 250 ms", async () => {
  const host = await serve((_, response) => response.end());
  const dial = vi.spyOn(net, "connect");
  onTestFinished(() => dial.mockRestore());
  await dispatcherFor(undefined, []).request({ origin: `http://${host}`, path: "/", method: "GET" });
  expect(dial.mock.calls[0]?.[0]).toMatchObject({ autoSelectFamilyAttemptTimeout: 2500 });
});
