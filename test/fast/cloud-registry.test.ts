import { createServer } from "node:http";
import { MockAgent } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { registryLogin } from "../../src/agent/cloud/registry-login.ts";
import { resourceFiles } from "../../src/platforms/cloud/files.ts";
import { CLOUDS } from "../../src/platforms/clouds.ts";
import { cloudFile, modelFor, REGISTRIES, type Resources } from "../harness/cloud.ts";
import { listen } from "../harness/loopback.ts";

type Cloud = keyof typeof REGISTRIES;

const ROLE = "/latest/meta-data/iam/security-credentials/";
const METADATA: Readonly<Record<string, string>> = {
  "/latest/api/token": "session",
  [ROLE]: "puller",
  [`${ROLE}puller`]: JSON.stringify({ AccessKeyId: "KEY", SecretAccessKey: "secret", Token: "role-token" }),
  "/metadata/identity/oauth2/token?api-version=2018-02-01&resource=https://containerregistry.azure.net&client_id=ours":
    JSON.stringify({ access_token: "entra+token" }),
  "/computeMetadata/v1/instance/service-accounts/default/token": JSON.stringify({ access_token: "ya29./token" }),
};

/** The kubelet's request, on a machine whose metadata service is on loopback and whose registry is `cloud`. */
async function loginOn(type: Cloud, cloud: MockAgent, answers = METADATA): Promise<unknown> {
  const server = createServer(({ url = "" }, response) =>
    response.writeHead(url in answers ? 200 : 404).end(answers[url]),
  );
  const metadata = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => void server.close());
  cloud.disableNetConnect();
  return registryLogin({ cloud: type, metadata, clientID: "ours" }, { image: `${REGISTRIES[type]}/shop` }, () => cloud);
}

test("on AWS, the instance's role signs a request for a login in the registry's own region", async () => {
  const cloud = new MockAgent();
  const headers = {
    authorization: /^AWS4-HMAC-SHA256 Credential=KEY\/\d+\/us-east-2\/ecr\/aws4_request,/,
    "x-amz-security-token": "role-token",
  };
  cloud
    .get("https://api.ecr.us-east-2.amazonaws.com")
    .intercept({ method: "POST", path: "/", headers })
    .reply(200, { authorizationData: [{ authorizationToken: btoa("AWS:pass:word") }] });
  expect(await loginOn("aws", cloud)).toEqual({
    apiVersion: "credentialprovider.kubelet.k8s.io/v1",
    kind: "CredentialProviderResponse",
    cacheKeyType: "Registry",
    auth: { "123456789012.dkr.ecr.us-east-2.amazonaws.com": { username: "AWS", password: "pass:word" } },
  });
});

test("on Azure, the registry trades the managed identity's token for its own", async () => {
  const cloud = new MockAgent();
  const body = `grant_type=access_token&service=${REGISTRIES.azure}&access_token=entra%2Btoken`;
  cloud
    .get(`https://${REGISTRIES.azure}`)
    .intercept({ method: "POST", path: "/oauth2/exchange", body })
    .reply(200, { refresh_token: "refresh" });
  expect(await loginOn("azure", cloud)).toMatchObject({
    auth: { [REGISTRIES.azure]: { username: "00000000-0000-0000-0000-000000000000", password: "refresh" } },
  });
});

test("on Google Cloud, the service account's token is the password", async () => {
  expect(await loginOn("gcp", new MockAgent())).toMatchObject({
    auth: { "us-docker.pkg.dev": { username: "oauth2accesstoken", password: "ya29./token" } },
  });
});

test("a refusal and a machine with no identity are named, and no token is", async () => {
  const cloud = new MockAgent();
  cloud.get(`https://${REGISTRIES.azure}`).intercept({ method: "POST", path: /./ }).reply(401, "bad entra+token");
  await expect(loginOn("azure", cloud)).rejects.toMatchObject({
    message: `https://${REGISTRIES.azure}/oauth2/exchange refused the machine's identity with 401`,
    evidence: [],
  });
  await expect(loginOn("gcp", cloud, {})).rejects.toThrow("has no /computeMetadata/v1/instance/service-accounts/");
});

async function resourcesOf(type: Cloud, pullFrom?: string[], more = {}): Promise<Resources> {
  const security = { serviceAccountIssuer: "https://issuer.example.test" };
  const model = await modelFor(cloudFile(type, { pullFrom, ...more }, { security }));
  return resourceFiles(CLOUDS[type], model)["main.tf.json"]?.resource as Resources;
}

test.each(["aws", "azure", "gcp"] as const)("on %s, machines have no identity without pullFrom", async (type) => {
  expect(JSON.stringify(await resourcesOf(type))).not.toContain("puller");
});

test("the role on AWS may pull only what is listed", async () => {
  const resources = await resourcesOf("aws", [REGISTRIES.aws, "210987654321.dkr.ecr.eu-west-1.amazonaws.com"]);
  const team = "arn:*:ecr:us-east-2:123456789012:repository/team";
  expect(JSON.parse(String(resources.aws_iam_role_policy?.puller?.policy)).Statement).toEqual([
    { Effect: "Allow", Action: ["ecr:GetAuthorizationToken"], Resource: "*" },
    {
      Effect: "Allow",
      Action: ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"],
      Resource: [team, `${team}/*`, "arn:*:ecr:eu-west-1:210987654321:repository/*"],
    },
  ]);
});

test("with no key to the backups' bucket, only control-plane nodes on AWS may write there, and they still pull", async () => {
  const backup = { s3: { bucket: "kept", prefix: "prod/" } };
  const model = await modelFor(cloudFile("aws", { pullFrom: [REGISTRIES.aws] }, { backup }));
  const resources = resourceFiles(CLOUDS.aws, model)["main.tf.json"]?.resource as Resources;
  const statements = (role: string) => JSON.parse(String(resources.aws_iam_role_policy?.[role]?.policy)).Statement;
  expect(statements("backups")).toEqual([
    ...statements("puller"),
    { Effect: "Allow", Action: ["s3:ListBucket"], Resource: "arn:*:s3:::kept" },
    { Effect: "Allow", Action: ["s3:PutObject", "s3:DeleteObject"], Resource: "arn:*:s3:::kept/prod/*" },
  ]);
  const profileOf = (name: string) => resources.aws_instance?.[`machine_${name}`]?.iam_instance_profile;
  expect(profileOf("prod-c1")).toContain("aws_iam_instance_profile.backups");
  expect(profileOf("prod-w1")).toContain("aws_iam_instance_profile.puller");
});

test("the service account on Google Cloud reads only what is listed, and the disk driver may act as it", async () => {
  const resources = await resourcesOf("gcp", [REGISTRIES.gcp], { diskDriver: true });
  expect(Object.values(resources.google_artifact_registry_repository_iam_member ?? {})).toMatchObject([
    { location: "us", project: "images-project", repository: "team", role: "roles/artifactregistry.reader" },
  ]);
  expect(resources.google_service_account_iam_member).toMatchObject({
    diskDriver: { role: "roles/iam.serviceAccountUser" },
  });
});
