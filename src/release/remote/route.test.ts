import { expect, test } from "vitest";
import { clusterOf } from "../../../test/harness/cluster-file.ts";
import { Secret } from "../../base/secret.ts";
import { apiRoot } from "./repository.ts";
import { mirrored, proxiesOf, proxyFor, shownUrl } from "./route.ts";

const values = { text: String, secret: (value: unknown) => Secret.of(String(value)) };
const PROXY = "http://proxy.test:3128";

test("the longest mirror prefix wins, on whole path segments", () => {
  const mirrors = { "https://hub.test/": "https://m.test/hub/", "https://hub.test/etcd": "https://etcd.test" };
  expect(mirrored("https://hub.test/etcd/a", mirrors)).toBe("https://etcd.test/a");
  expect(mirrored("https://hub.test/etcd-io/a", mirrors)).toBe("https://m.test/hub/etcd-io/a");
  expect(mirrored("https://hub.test.example/a", mirrors)).toBe("https://hub.test.example/a");
});

test.each([
  ["*", "https://a.test", true],
  [".corp.test", "https://a.corp.test", true],
  ["*.corp.test", "https://a.b.corp.test", true],
  ["CORP.test", "https://corp.test", true],
  ["corp.test", "https://notcorp.test", false],
  ["corp.test:443", "https://corp.test", true],
  ["corp.test:5000", "https://corp.test", false],
  ["10.0.0.0/8", "https://10.1.2.3:5000", true],
  ["10.0.0.0/8", "https://a.test", false],
  ["10.0.0.0/8", "https://[2001:db8::1]", false],
  ["2001:db8::/32", "https://[2001:db8::1]", true],
  ["2001:db8::1", "https://[2001:db8::1]", true],
  ["2.3", "https://10.1.2.3", false],
  ["not/a/range", "https://10.1.2.3", false],
  ["other.test", "https://127.0.0.1:5000", true],
])("NO_PROXY=%s sends %s direct: %s", (entry, url, direct) => {
  expect(proxyFor(new URL(url), { http: PROXY, https: PROXY, noProxy: [entry] }) === undefined).toBe(direct);
});

test("the file's proxy replaces the environment's, and both lists of exceptions count", () => {
  const env = { HTTPS_PROXY: "shell.test:8080", http_proxy: "shell.test:8081", NO_PROXY: "a.test, b.test" };
  expect(proxyFor(new URL("https://c.test"), proxiesOf(clusterOf(""), values, env))?.origin).toBe(
    "http://shell.test:8080",
  );
  const cluster = clusterOf(`proxy: {https: "${PROXY}", noProxy: [c.test]}`);
  expect(proxiesOf(cluster, values, env)).toEqual({
    http: undefined,
    https: PROXY,
    noProxy: ["c.test", "a.test", "b.test"],
  });
});

test("neither a bad proxy nor a shown URL gives a password away", () => {
  const proxies = { http: undefined, https: "socks5://me:hunter2@proxy.test", noProxy: [] };
  expect(() => proxyFor(new URL("https://a.test"), proxies)).toThrow(
    /^the proxy for https:\/\/ addresses is not an HTTP\(S\) URL$/,
  );
  expect(shownUrl("https://me:hunter2@a.test/file?signature=1")).toBe("https://a.test/file");
});

test.each([
  ["https://m.test/", "https://m.test/v2"],
  ["https://m.test/cache", "https://m.test/cache/v2"],
  ["https://m.test/v2/project", "https://m.test/v2/project"],
])("the API of the mirror %s is at %s", (mirror, root) => {
  expect(apiRoot(mirror)).toBe(root);
});
