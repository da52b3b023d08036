import { once } from "node:events";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { AwsClient } from "aws4fetch";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { openBucket } from "../../src/agent/backup/attempt.ts";
import { backupName } from "../../src/backup/names.ts";
import { Bucket, type BucketSettings } from "../../src/backup/s3.ts";
import { keepSchedule } from "../../src/backup/scheduled.ts";
import { quietTask } from "../../src/base/events.ts";
import { withBucket } from "../../src/operations/backup/bucket.ts";
import { environmentProxies } from "../../src/release/remote/route.ts";
import { cloudFile, settingOf } from "../harness/cloud.ts";
import { Command } from "../harness/command.ts";
import { listen } from "../harness/loopback.ts";
import { KEY, REGION, startMinio } from "../harness/minio.ts";
import { repositoryFile, scratchDirectory } from "../harness/scratch.ts";

const ARCHIVE = repositoryFile("test/fixtures/backup/format-1.backup");
const LOCK = `<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>
<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>`;

const { port, administer, stop } = await startMinio();
const endpoint = `http://127.0.0.1:${port}`;

function open(settings: Partial<BucketSettings> = {}, env: NodeJS.ProcessEnv = {}): Bucket {
  const whole = { bucket: "plain", prefix: "k8s/", region: REGION, endpoint, ...KEY, ...settings };
  const bucket = new Bucket(whole, environmentProxies(env));
  onTestFinished(() => bucket.close());
  return bucket;
}

beforeAll(async () => {
  await administer("locked", { headers: { "x-amz-bucket-object-lock-enabled": "true" } });
  await administer("locked?object-lock", { body: LOCK });
});

afterAll(stop);

test.each(["plain", "locked"])("a schedule keeps its newest backups in a %s bucket", async (name) => {
  const bucket = open({ bucket: name });
  await bucket.probe("probe");
  const directory = scratchDirectory("backups");
  const series = { cluster: "prod", clusterId: "0123456789abcdef", machine: "c1" };
  const schedule = {
    ...{ series, everyMs: 1000, keep: 2, directory, bucket },
    recipients: [await identityToRecipient(await generateX25519Identity())],
    files: { state: "{}", clusterFile: "", lock: "" },
    snapshot: async (to: NodeJS.WritableStream) => void (await once(to.end("data"), "close")),
  };
  const days = [1, 2, 3].map((day) => new Date(Date.UTC(2030, 0, day)));
  for (const day of days) await keepSchedule(schedule, day);

  const [first = "", second = "", third = ""] = days.map((day) => backupName(series, day));
  expect((await bucket.list("")).map((object) => object.name)).toEqual([second, third]);
  await bucket.download(third, join(directory, "copy"));
  expect(readFileSync(join(directory, "copy"))).toEqual(readFileSync(join(directory, third)));
  expect((await administer(`${name}?versions`, { method: "GET" })).includes(first)).toBe(name === "locked");
});

test.each([
  [{ secretAccessKey: "wrong" }, "Check the access key's secret."],
  [{ accessKeyID: "nobody" }, "Check the access key's id."],
  [{ bucket: "absent" }, "Make the bucket, or correct its name."],
  [{ region: "us-west-2" }, `The bucket is in the region ${REGION}, not in us-west-2.`],
])("a refusal says what to change: %o", async (settings, fix) => {
  await expect(open(settings).probe("probe")).rejects.toMatchObject({ code: "backup.s3-refused", fix });
});

test("with no key, a node signs with its role's short-lived credentials", async () => {
  const sts = new AwsClient({ ...KEY, accessKeyId: KEY.accessKeyID, service: "sts", region: REGION });
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  const issued = await (await sts.fetch(endpoint, { headers, body: "Action=AssumeRole&Version=2011-06-15" })).text();
  const [AccessKeyId, SecretAccessKey, Token] = ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(
    (name) => new RegExp(`<${name}>(.+?)<`).exec(issued)?.[1] ?? expect.unreachable(issued),
  );
  const metadata = createServer(({ url = "" }, response) =>
    response.end(url.endsWith("/backups") ? JSON.stringify({ AccessKeyId, SecretAccessKey, Token }) : "backups"),
  );
  onTestFinished(() => void metadata.close());
  const path = join(scratchDirectory("role"), "s3.json");
  writeFileSync(path, JSON.stringify({ version: 1, bucket: "plain", prefix: "role/", region: REGION, endpoint }));

  const bucket = await openBucket(path, `http://127.0.0.1:${await listen(metadata)}`);
  await bucket.upload("one", ARCHIVE).finally(() => bucket.close());
  expect(await open({ prefix: "role/" }).list("")).toMatchObject([{ name: "one" }]);
});

test("where nodes use a role, your computer takes its key from the environment", async () => {
  const { loaded } = settingOf(cloudFile("aws", {}, { backup: { s3: { bucket: "kept", prefix: "prod/" } } }));
  const address = () => withBucket(loaded, undefined, quietTask, async (bucket) => bucket.address);
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("AWS_ACCESS_KEY_ID", "");
  await expect(address()).rejects.toMatchObject({ fix: expect.stringContaining("Set AWS_ACCESS_KEY_ID") });
  vi.stubEnv("AWS_ACCESS_KEY_ID", KEY.accessKeyID).stubEnv("AWS_SECRET_ACCESS_KEY", KEY.secretAccessKey);
  expect(await address()).toBe("s3://kept/prod/");
});

test("a range in NO_PROXY is honoured, and plain HTTP is not tunnelled", async () => {
  const seen: string[] = [];
  const proxy = createServer((request, response) => {
    seen.push(`${request.method} ${request.url?.split("?")[0]}`);
    response.writeHead(502).end();
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());
  const HTTP_PROXY = `http://127.0.0.1:${(proxy.address() as { port: number }).port}`;
  // This reaches loopback, and unlike 127.0.0.1 it is not always direct.
  const elsewhere = { endpoint: `http://0.0.0.0:${port}` };
  await open(elsewhere, { HTTP_PROXY, NO_PROXY: "0.0.0.0/8" }).probe("probe");
  await expect(open(elsewhere, { HTTP_PROXY, NO_PROXY: "10.0.0.0/8" }).probe("probe")).rejects.toThrow("502");
  expect(seen).toEqual([`GET ${elsewhere.endpoint}/plain/`]);
});

test("with nothing but the keys, a backup is listed, fetched and unpacked from its address", async () => {
  const name = "test-0123abcd-c1-20300101T000000Z.backup";
  await open({ prefix: "cli/" }).upload(name, ARCHIVE);
  const cwd = scratchDirectory("restore");
  mkdirSync(join(cwd, "config/bootkeel"), { recursive: true });
  const env = {
    ...{ PATH: process.env.PATH, HOME: cwd, XDG_CONFIG_HOME: join(cwd, "config") },
    ...{ AWS_ACCESS_KEY_ID: KEY.accessKeyID, AWS_SECRET_ACCESS_KEY: KEY.secretAccessKey },
    ...{ AWS_REGION: REGION, AWS_ENDPOINT_URL: endpoint },
  };
  const backup = (...args: string[]) =>
    new Command([process.execPath, repositoryFile("dist/bootkeel.js"), "backup", ...args], { cwd, env });
  const address = `s3://plain/cli/${name}`;

  expect(await backup("list", "s3://plain").succeeds()).toMatch(new RegExp(`${name} .* s3://plain/cli/\n`));
  expect(await backup("fetch", address, "--out", "unopened").succeeds()).toContain("not verified");
  copyFileSync(repositoryFile("test/fixtures/backup/throw-away.key"), join(cwd, "config/bootkeel/identity.txt"));
  expect(await backup("fetch", address).succeeds()).toContain("MiB, verified");
  expect(readFileSync(join(cwd, name)).equals(readFileSync(ARCHIVE))).toBe(true);
  const untracked = await new Command(["sh", "-c", "git init -q; git status --porcelain"], { cwd, env }).succeeds();
  expect(untracked).not.toMatch(/backup|unopened/);

  writeFileSync(join(cwd, "short"), readFileSync(ARCHIVE).subarray(0, 50_000));
  await open({ prefix: "cli/" }).upload("short.backup", join(cwd, "short"));
  for (const [args, said] of [
    [["fetch", "s3://plain/cli/short.backup"], "not a whole Bootkeel backup"],
    [["restore", "s3://plain/cli/short.backup", "--unpack"], "s3://plain/cli/short.backup: this is not a whole"],
    [["restore", "s3://plain/cli/", "--unpack"], "it names no backup"],
    [["restore", "s3://plain/cli/absent.backup", "--unpack"], "NoSuchKey"],
  ] as const) {
    expect((await backup(...args).result).stderr).toContain(said);
  }
  expect(readdirSync(cwd).filter((file) => file.startsWith("short."))).toEqual([]);
  await backup("restore", address, "--unpack").succeeds();
  expect(existsSync(join(cwd, "cluster.yaml"))).toBe(true);
});
