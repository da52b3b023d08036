import { beforeAll, describe, expect, test } from "vitest";
import { PATHS } from "../../src/render/paths.ts";
import { failuresOf } from "../harness/failures.ts";
import { eventually, forSuite } from "../harness/index.ts";
import { adopt, shown } from "../harness/kubeadm/adoption.ts";
import { expectEmptyPlan, expectRefusal, expectTakenOver } from "../harness/kubeadm/checks.ts";
import { InUse } from "../harness/kubeadm/in-use.ts";
import { KubeadmCluster } from "../harness/kubeadm/index.ts";
import { configurations, machineStates, plainSecrets, proxyChains } from "../harness/kubeadm/observe.ts";
import { installPackagesScript } from "../harness/kubeadm/packages.ts";
import { expectTraffic } from "../harness/workload.ts";

let cluster: KubeadmCluster;
let inUse: InUse;
forSuite(() => cluster?.project);

const onMachine = (script: string): Promise<string> => cluster.hosts.sh("c1", script);
/** The HTTP status of a request that a joining kubelet's token allows. */
function askWithJoinToken(): Promise<string> {
  const token = /--token (\S+)/.exec(cluster.joinCommand)?.[1];
  const url = "https://127.0.0.1:6443/apis/certificates.k8s.io/v1/certificatesigningrequests";
  return onMachine(`curl -sk -o /dev/null -w '%{http_code}' -H 'Authorization: Bearer ${token}' ${url}`);
}

beforeAll(async () => {
  cluster = await KubeadmCluster.boot({ version: "1.34", controllers: ["c1"] });
  await cluster.install();
  inUse = await InUse.start(cluster);
});

describe("one machine with kubeadm's defaults", () => {
  test("has RSA keys, Secrets in the clear, kube-proxy in iptables and a join token", async () => {
    expect.soft(await onMachine(`openssl x509 -noout -text -in ${PATHS.ca}`)).toContain("rsaEncryption");
    expect.soft(await plainSecrets(cluster)).toContain("/registry/secrets/default/old");
    expect.soft((await proxyChains(cluster)).c1).toContain(":KUBE-SERVICES");
    expect.soft(await askWithJoinToken()).toBe("200");
    await inUse.expectOldCredentials();
    await inUse.expectWorking();
  });

  test("is refused while its CA's key is missing", async () => {
    await onMachine(`mv ${PATHS.pki}/ca.key /root`);
    await expectRefusal(cluster, /key of the kubernetes CA is missing/).finally(() =>
      onMachine(`mv /root/ca.key ${PATHS.pki}`),
    );
  });

  test("is not changed by adopt or by plan", async () => {
    const before = await machineStates(cluster);
    await adopt(cluster);
    expect.soft(await shown(cluster, "plan")).toContain("c1");
    expect.soft(await machineStates(cluster)).toEqual(before);
  });
});

describe("once it is taken over", () => {
  beforeAll(async () => {
    await shown(cluster, "apply", "--yes");
  });

  test("it is the same cluster, and no container has restarted", () => inUse.expectUndisturbed());
  test("old kubeconfigs and tokens work", () => inUse.expectOldCredentials());
  test("pods may do what they did", () => inUse.expectWorking());
  test("it is an ordinary Bootkeel cluster", () => expectTakenOver(cluster));

  test("destroy is refused", async () => {
    expect(await failuresOf(cluster.project, "destroy", "--yes")).toMatchObject([{ code: "destroy.protected" }]);
  });

  test("an old join token lets no machine in", async () => {
    expect(await askWithJoinToken()).toMatch(/^40[13]$/);
  });

  test("kubeadm upgrade fails, and changes nothing", async () => {
    const before = await configurations(cluster);
    for (const command of [`apply v${cluster.stock.release.kubernetes} --force`, "node"]) {
      const { code, stdout, stderr } = await cluster.hosts.exec("c1", `timeout 60 kubeadm upgrade ${command}`);
      console.log(`$ kubeadm upgrade ${command}\n${stdout}${stderr}`);
      expect.soft(code).toBe(1);
    }
    expect.soft(await configurations(cluster)).toEqual(before);
    await expectEmptyPlan(cluster);
  });

  test("newer packages and a reboot do not take the machine back", async () => {
    const { hosts, project, stock } = cluster;
    await onMachine(installPackagesScript("/usr/bin", `${stock.release.kubernetes}-2.1`));
    await hosts.powerOff("c1");
    await hosts.powerOn("c1");
    await eventually(() => expectTraffic(project), 120);
    await eventually(() => project.must("status"));
    await expectTakenOver(cluster);
  });
});
