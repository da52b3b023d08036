import { expect, onTestFinished, test, vi } from "vitest";
import { clusterOf, completed } from "../../../test/harness/cluster-file.ts";
import { clusterFromText } from "../../config/load.ts";
import { readUserValues } from "../../config/values.ts";
import { clusterText, redactor, userSecrets } from "./redact.ts";

test.each([
  "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
  "-----BEGIN PRIVATE KEY-----\\nhunter2 and the log was cut here",
  "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.hunter2",
  "dial http://me:p@hunter2@proxy.example.test:3128 failed",
  "fetch https://hunter2@git.example.test/a failed",
  "Authorization: Bearer hunter2hunter2",
  "--client-secret=hunter2 --v=2",
  '{"auth": "hunter2"}',
  'password = "hunter2"',
  "client-key-data: hunter2",
  "- name: DB_PASSWORD\n  value: hunter2",
  '"name": "API_TOKEN",\n  "value": "hunter2"',
])("a credential is known by its shape: %j", (text) => {
  expect(redactor([])(text)).not.toContain("hunter2");
});

test("the user's own secrets are removed wherever they are, whole or in pieces", () => {
  const redact = redactor(["correct horse\n", '{"x": "YWRtaW46aHVudGVyMmh1bnRlcjI="}']);
  expect(redact("a correct horse b YWRtaW46aHVudGVyMmh1bnRlcjI= c")).toBe("a [removed] b [removed] c");
});

test("what a diagnosis needs is kept", () => {
  const text =
    "--tls-private-key-file=/etc/kubernetes/pki/apiserver.key https://192.0.2.11:6443/readyz token expired docker-pullable://a@sha256:0";
  expect(redactor([])(text)).toBe(text);
});

test("a known value and a shape that overlap are both removed whole", () => {
  expect(redactor(["correct horse staple"])("password=correct horse staple x")).toBe("password=[removed] x");
  expect(redactor(["password"])("password=hunter2")).toBe("[removed]=[removed]");
});

test("a known value is removed where JSON has escaped it", () => {
  const secret = 'a"b\\c&d';
  const texts = [JSON.stringify(secret), JSON.stringify(JSON.stringify(secret)), String.raw`"a\"b\\c\u0026d"`];
  expect(texts.map(redactor([secret]))).toEqual(['"[removed]"', String.raw`"\"[removed]\""`, '"[removed]"']);
});

test("each value within secretValues is known, and those that cannot be read are passed over", () => {
  vi.stubEnv("SHOP", "db: {logins: [correct horse]}");
  onTestFinished(() => void vi.unstubAllEnvs());
  const addon = (env: string): string => `{chart: {name: ./a}, secretValues: {env: ${env}}}`;
  const loaded = clusterFromText(completed(`addons: {custom: {a: ${addon("UNSET")}, b: ${addon("SHOP")}}}`), "f");
  expect(redactor(userSecrets(loaded.cluster, readUserValues(loaded)))("with correct horse")).toBe("with [removed]");
});

test("the cluster file is gathered without what is free-form", () => {
  const text = clusterText(
    clusterOf(`network: {provider: cilium, values: {a: hunter2}}
machineDefaults: {snippets: [{inline: hunter2}], hooks: {before: hunter2}, files: [{path: /a, content: hunter2}]}
addons:
  prometheus: {scrapeConfigs: [{params: {a: hunter2}}], patches: [{kind: Secret, patch: {data: {a: hunter2}}}]}
  custom:
    shop:
      manifests: "https://example.test/a.yaml?sig=hunter2"
      objects: [{kind: Secret, stringData: {a: hunter2}}]
      chart: {name: ./shop}
      values: {a: hunter2}`),
  );
  expect(text).not.toContain("hunter2");
  expect(JSON.parse(text)).toMatchObject({
    network: { provider: "cilium" },
    addons: { custom: { shop: { manifests: ["https://example.test/a.yaml?[removed]"] } } },
  });
});
