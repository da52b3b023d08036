import { expect, test } from "vitest";
import { redactor } from "./redact.ts";

test.each([
  "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
  "-----BEGIN PRIVATE KEY-----\\nhunter2 and the log was cut here",
  "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.hunter2",
  "dial http://me:p@hunter2@proxy.example.test:3128 failed",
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
  const text = "--tls-private-key-file=/etc/kubernetes/pki/apiserver.key https://192.0.2.11:6443/readyz token expired";
  expect(redactor([])(text)).toBe(text);
});
