import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createAuthority, issueLeaf } from "../../src/pki/issue.ts";
import { ensureKey } from "../../src/platforms/sandbox/disk.ts";
import { REGISTRIES } from "../harness/cloud.ts";
import { CloudHosts } from "../harness/cloud-hosts.ts";
import { serveMetadata } from "../harness/cloud-metadata.ts";
import { eventually, forSuite, Project, scratchDirectory } from "../harness/index.ts";

const [REGISTRY = ""] = REGISTRIES.aws.split("/");
const API = "api.ecr.us-east-2.amazonaws.com";
const GATEWAY = "10.0.0.1";
const ROLE = "/latest/meta-data/iam/security-credentials/";
const CTR = "/opt/bootkeel/bin/ctr -n k8s.io";

/** Passes ECR's API on to moto, and gives the image in its folder to whoever has the login that moto hands out. */
const STAND_IN = `const { cert, key, folder, moto } = JSON.parse(fs.readFileSync(0));
const [image] = JSON.parse(fs.readFileSync(folder + "/index.json")).manifests;
https.createServer({ cert, key }, (request, response) => {
  const { method, url, headers } = request;
  if (headers.host === "${API}") {
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    return request.pipe(http.request(moto + url, { method, headers }, relay));
  }
  if (headers.authorization !== "Basic " + btoa("AWS:123456789012-auth-token"))
    return response.writeHead(401, { "www-authenticate": 'Basic realm="ecr"' }).end();
  const digest = /sha256:\\w+$/.exec(url)?.[0] ?? image.digest;
  const blob = fs.readFileSync(folder + "/blobs/" + digest.replace(":", "/"));
  const about = { "content-type": image.mediaType, "content-length": blob.length, "docker-content-digest": digest };
  response.writeHead(200, about).end(blob);
}).listen(443, "${GATEWAY}", () => console.log("listening"));`;

let hosts: CloudHosts;
let project: Project;
forSuite(() => project);

beforeAll(async () => {
  const folder = scratchDirectory("registry");
  const identityFile = join(folder, "id_ed25519");
  await ensureKey(identityFile);
  const options = { now: new Date(), lifetimeMs: 86_400_000, algorithm: "ecdsa" as const };
  const authority = await createAuthority("stand-in for Amazon", options);
  const leaf = await issueLeaf(authority, { commonName: "ecr", names: [API, REGISTRY], usages: ["server"] }, options);
  hosts = await CloudHosts.create();
  project = new Project(
    {
      platform: { type: "aws", aws: { ...hosts.platform.aws, ingress: false, pullFrom: [REGISTRIES.aws] } },
      machineDefaults: { ssh: { identityFile, configFile: "/dev/null" }, trustedCAs: [authority.cert] },
      machines: [{ name: "c1", role: "control-plane" }],
    },
    hosts,
  );
  Object.assign(project.env, hosts.moto.env);
  await hosts.during(() => project.apply());

  const [host = ""] = hosts.names;
  const credentials = JSON.stringify({ AccessKeyId: "made-up", SecretAccessKey: "made-up", Token: "made-up" });
  await serveMetadata(hosts, host, { [ROLE]: "puller", [`${ROLE}puller`]: credentials });
  await hosts.sh(host, `echo ${GATEWAY} ${API} ${REGISTRY} >>/etc/hosts`);
  const archive = await hosts.sh(host, `${CTR} images export - $(${CTR} images ls -q | grep -m1 /probe:) | base64`);
  await project.spawn(["sh", "-c", 'base64 -d | tar -x -C "$0"', folder], archive).succeeds();
  const settings = { cert: leaf.cert, key: leaf.key.reveal(), folder, moto: hosts.moto.env.AWS_ENDPOINT_URL };
  await project.spawn([process.execPath, "-e", STAND_IN], JSON.stringify(settings)).prints(/listening/);
});
afterAll(() => hosts?.destroy());

const kubectl = (...args: string[]): Promise<string> => project.kubectl("--server", "https://10.0.0.11:6443", ...args);

async function expectPod(name: string, image: string, state: RegExp): Promise<void> {
  await kubectl("run", name, `--image=${image}`, "--command", "--", "/bin/busybox", "sleep", "600");
  await eventually(async () => expect(await kubectl("describe", "pod", name)).toMatch(state), 25);
}

test("the instance has the profile that may pull", async () => {
  expect(await hosts.moto.instances()).toMatchObject([
    { IamInstanceProfile: { Arn: expect.stringMatching(/instance-profile\/test-\w+-puller$/) } },
  ]);
});

test("a pod with no pull secret runs an image from the cloud's registry", () =>
  expectPod("listed", `${REGISTRIES.aws}/shop:1`, /State: +Running/));

test("the kubelet offers no login for an image that the file does not list", () =>
  expectPod("unlisted", `${REGISTRY}/other/shop:1`, /no basic auth credentials/));
