import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { eventually, forSuite, Project } from "../harness/index.ts";
import { makeAuthority, ownAuthority, P256 } from "../harness/own-authority.ts";
import { expectLogsAndPortForward, expectTraffic, probeImage, startWorkload } from "../harness/workload.ts";

const file = (authorities: Record<string, ReturnType<typeof ownAuthority>>) => ({
  security: { authorities },
  machines: [
    { name: "c1", role: "control-plane" },
    { name: "w1", role: "worker" },
  ],
});
const project = forSuite(new Project(file({ kubernetes: ownAuthority("kubernetes"), etcd: ownAuthority("etcd") })));
const openssl = (...args: string[]) => project.spawn(["openssl", ...args]).succeeds();
const read = (name: string) => readFileSync(join(project.directory, name), "utf8");

async function expectServedUnder(port: number, ca: string): Promise<void> {
  const verify = `cat > /tmp/own.crt; openssl s_client -connect 127.0.0.1:${port} < /dev/null 2> /dev/null |
    openssl verify -partial_chain -CAfile /tmp/own.crt`;
  expect(await project.hosts.sh("c1", verify, read(`${ca}.crt`))).toBe("stdin: OK\n");
}

/** What the API answers to a bearer of this token. */
function statusFor(token: string): Promise<string> {
  const curl = "curl -s -o /dev/null -w '%{http_code}' --cacert /etc/kubernetes/pki/ca.crt";
  return project.hosts.sh("c1", `${curl} -H @- https://127.0.0.1:6443/api`, `Authorization: Bearer ${token}`);
}

const storedToken = async () => atob(await project.kubectl("get", "secret", "stored", "-o", "jsonpath={.data.token}"));

beforeAll(async () => {
  await makeAuthority(project.directory, "company", "rsa:3072");
  await makeAuthority(project.directory, "kubernetes", "rsa:2048", "company");
  await makeAuthority(project.directory, "etcd", "ec -pkeyopt ec_paramgen_curve:P-384", "company");
  await project.apply();
  await startWorkload(project, "w1", "w1");
});

test("a cluster runs under the user's own CAs, and does not trust an intermediate's parent", async () => {
  await expectServedUnder(6443, "kubernetes");
  await expectServedUnder(2379, "etcd");
  await expectTraffic(project);
  await expectLogsAndPortForward(project);

  const request = "req -x509 -nodes -newkey rsa:2048 -subj /O=system:masters/CN=other -keyout other.key -out other.crt";
  const signedBy = async (ca: string) => {
    await openssl(...`${request} -CA ${ca}.crt -CAkey ${ca}.key -addext basicConstraints=CA:FALSE`.split(" "));
    const curl = "curl -s -o /dev/null -w '%{http_code}' --cacert /etc/kubernetes/pki/ca.crt --cert /tmp/other.pem";
    const script = `cat > /tmp/other.pem; ${curl} https://127.0.0.1:6443/api`;
    return project.hosts.sh("c1", script, read("other.crt") + read("other.key"));
  };
  expect(await signedBy("kubernetes")).toBe("200");
  expect(await signedBy("company")).toBe("401");
});

test("the service-account key's rotation stops for a bare pod, and at its end old tokens are refused", async () => {
  const annotations = { "kubernetes.io/service-account.name": "default" };
  const type = "kubernetes.io/service-account-token";
  await project.kubectlApply({ apiVersion: "v1", kind: "Secret", metadata: { name: "stored", annotations }, type });
  await eventually(async () => expect(await statusFor(await storedToken())).toBe("200"));
  const [stored, bound] = [await storedToken(), (await project.kubectl("create", "token", "default")).trim()];
  const image = await probeImage(project, "w1");
  await project.kubectl("run", "bare", `--image=${image}`, "--command", "--", "sleep", "3600");
  await project.kubectl("wait", "--for=condition=Ready", "pod/bare");

  const stopped = await project.bootkeel("rotate", "service-account", "--yes");
  expect(stopped).toMatchObject({ code: 1, stderr: expect.stringContaining("default/bare") });
  for (const token of [bound, await storedToken()]) expect(await statusFor(token)).toBe("200");

  await project.kubectl("delete", "pod", "bare", "--grace-period=1");
  await project.must("rotate", "resume", "--yes");
  for (const token of [bound, stored]) expect(await statusFor(token)).toBe("401");
  expect(await statusFor(await storedToken())).toBe("200");
  const mounted = ["cat", "/var/run/secrets/kubernetes.io/serviceaccount/token"];
  expect(await statusFor(await project.kubectl("exec", "deployment/web", "--", ...mounted))).toBe("200");
  // It makes a new Service, which only a kube-proxy and a CoreDNS with good tokens can follow.
  await project.must("check");
  await project.must("plan", "--exit-code");
});

test("a rotation moves the cluster to another CA of the user's", async () => {
  await makeAuthority(project.directory, "successor", P256, "company");
  project.write(file({ kubernetes: ownAuthority("successor"), etcd: ownAuthority("etcd") }));
  await project.must("rotate", "ca", "kubernetes", "--yes");
  await project.refreshKubeconfig();
  await expectServedUnder(6443, "successor");
  await project.must("check");
  await project.must("plan", "--exit-code");
});
