import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, forTest, Project } from "../harness/index.ts";

const file = (version: string) => ({ kubernetes: { version }, machines: [{ name: "c1", role: "control-plane" }] });

test("the backup that an upgrade made takes the cluster back a minor version, and keys rotated since stay rotated", async () => {
  const project = forTest(new Project(file("1.33")));
  await project.apply();
  const annotations = { "kubernetes.io/service-account.name": "default" };
  const type = "kubernetes.io/service-account-token";
  await project.kubectlApply({ apiVersion: "v1", kind: "Secret", metadata: { name: "stored", annotations }, type });
  const expectTokenWorks = () =>
    eventually(async () => {
      const token = atob(await project.kubectl("get", "secret", "stored", "-o", "jsonpath={.data.token}"));
      const curl = "curl -sf --cacert /etc/kubernetes/pki/ca.crt -H @- https://127.0.0.1:6443/api";
      expect(await project.hosts.sh("c1", curl, `Authorization: Bearer ${token}`)).toContain("APIVersions");
    });
  await expectTokenWorks();
  const published = ["-n", "kube-system", "get", "configmap", "extension-apiserver-authentication"];
  const proxyCas = () => project.kubectl(...published, "-o", "jsonpath={.data.requestheader-client-ca-file}");

  project.write(file("1.34"));
  await project.apply();
  await project.must("rotate", "ca", "front-proxy", "--yes");
  await project.must("rotate", "service-account", "--yes");
  const rotated = await proxyCas();

  const backups = join(project.stateDirectory, "backups");
  const [archive] = readdirSync(backups, { recursive: true }).filter((name) => String(name).endsWith(".backup"));
  project.write(file("1.33"));
  await project.must("backup", "restore", join(backups, String(archive)), "--yes");

  expect(await project.kubectl("get", "nodes", "--no-headers")).toMatch(/^c1 +Ready .* v1\.33\./);
  expect(JSON.parse(await project.kubectl("get", "--raw", "/version")).minor).toBe("33");
  expect(await proxyCas()).toBe(rotated);
  await expectTokenWorks();
  await project.must("check");
  await project.must("plan", "--exit-code");
});
