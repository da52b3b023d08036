import { X509Certificate } from "node:crypto";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import type { RunResult } from "../../src/host/host.ts";
import { completed } from "../harness/cluster-file.ts";
import { runOffline, runOnTerminal } from "../harness/offline-command.ts";
import { scratchDirectory } from "../harness/scratch.ts";

const folder = scratchDirectory("trust");
const bootkeel = (...args: string[]): Promise<RunResult> => runOffline(folder, ...args);
const recipients = async (): Promise<{ recipient: string; yours: boolean }[]> =>
  JSON.parse((await bootkeel("state", "recipients", "--json")).stdout);

beforeAll(async () => {
  writeFileSync(join(folder, "cluster.yaml"), completed(""));
  expect(await bootkeel("render", "--out", "assets")).toMatchObject({ code: 0 });
}, 60_000);

test("a user's kubeconfig names that user and those groups, for the time asked", async () => {
  const { stdout } = await bootkeel(
    "kubeconfig",
    "--json",
    "--user",
    "ada",
    "--group",
    "a",
    "--group",
    "b,c",
    "--ttl",
    "2h",
  );
  const certificate = new X509Certificate(atob(JSON.parse(stdout).users[0].user["client-certificate-data"]));
  expect({ ...certificate.toLegacyObject().subject }).toEqual({ CN: "ada", O: ["a", "b,c"] });
  // It starts an hour in the past.
  expect(Date.parse(certificate.validTo) - Date.parse(certificate.validFrom)).toBe(3 * 3_600_000);
});

test.each([
  ["kubeconfig --user ada --group system:masters", "above RBAC"],
  ["kubeconfig --ttl 1h", "do not name one identity"],
  ["rotate ca etdc --yes", "there is no CA named etdc"],
  ["state recipients add AGE-SECRET-KEY-1OOPS", "not an age recipient"],
])("%s is refused as bad usage", async (line, message) => {
  const { code, stdout, stderr } = await bootkeel(...line.split(" "));
  expect([code, stdout, stderr]).toEqual([2, "", expect.stringContaining(message)]);
  expect(stderr).not.toContain("OOPS");
});

test("a recovery key is private and never overwritten, and nobody removes their own last key", async () => {
  await bootkeel("state", "recipients", "recovery", "recovery.key");
  const key = readFileSync(join(folder, "recovery.key"), "utf8");
  expect(statSync(join(folder, "recovery.key")).mode & 0o777).toBe(0o600);
  expect(await bootkeel("state", "recipients", "recovery", "recovery.key")).toMatchObject({ code: 2 });
  expect(readFileSync(join(folder, "recovery.key"), "utf8")).toBe(key);
  const [own, recovery] = await recipients();
  expect([own?.yours, recovery?.yours, key]).toEqual([true, false, expect.stringContaining(`${recovery?.recipient}`)]);
  const removal = await bootkeel("state", "recipients", "remove", `${own?.recipient}`, "--yes");
  expect(removal).toMatchObject({ code: 2, stderr: expect.stringContaining("locked out") });
});

test.skipIf(process.platform !== "linux")("a no at the question removes nobody, and --yes does", async () => {
  const { added } = JSON.parse((await bootkeel("state", "recipients", "recovery", "spare.key", "--json")).stdout);
  const remove = ["state", "recipients", "remove", added];
  expect(await runOnTerminal(folder, remove, [[/\[y\/N\]/, "n\n"]])).toMatchObject({ code: 1 });
  expect(await bootkeel(...remove, "--yes")).toMatchObject({ code: 0, stderr: expect.stringContaining("rotate all") });
  expect((await recipients()).map(({ recipient }) => recipient)).not.toContain(added);
});
