import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { JsonObject } from "../../../src/base/json.ts";
import { PATHS } from "../../../src/render/paths.ts";
import { expectTraffic, webObjects } from "../workload.ts";
import { BUSYBOX_IMAGE } from "./images.ts";
import type { KubeadmCluster } from "./index.ts";
import { identityOf, onEach, workloadContainers } from "./observe.ts";

const OWN_RULE = "INPUT -p tcp -m tcp --dport 9 -j DROP";
const VOLUME = "/srv/keeper";

/** What people have and do on a cluster before it is adopted. Each check is soft, so that one run shows every fault. */
export class InUse {
  readonly #cluster: KubeadmCluster;
  /** kubectl's options for each kubeconfig and token that was issued. */
  readonly #credentials: Record<string, string[]> = {};
  #identity: Record<string, unknown> = {};
  #containers: string[] = [];

  private constructor(cluster: KubeadmCluster) {
    this.#cluster = cluster;
  }

  static async start(cluster: KubeadmCluster): Promise<InUse> {
    const { project, nodes } = cluster;
    const [first, last] = [cluster.controllers[0], String(nodes.at(-1))];
    const account = { "kubernetes.io/service-account.name": "default" };
    await project.kubectlApply(
      ...webObjects("client", BUSYBOX_IMAGE, first),
      ...webObjects("web", BUSYBOX_IMAGE, last),
      keeper(last),
      { apiVersion: "v1", kind: "Secret", metadata: { name: "old" }, stringData: { word: "swordfish" } },
      {
        apiVersion: "v1",
        kind: "Secret",
        metadata: { name: "token", annotations: account },
        type: "kubernetes.io/service-account-token",
      },
    );
    await onEach(cluster, nodes, `iptables -A ${OWN_RULE}`);
    await project.kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=2m");
    const inUse = new InUse(cluster);
    await inUse.#issueCredentials();
    await inUse.remember();
    return inUse;
  }

  /** Takes what runs now as what must stay. */
  async remember(): Promise<void> {
    this.#identity = await identityOf(this.#cluster);
    this.#containers = await workloadContainers(this.#cluster);
  }

  /** Nothing that identifies the cluster has changed, and no workload's container has restarted. */
  async expectUndisturbed(): Promise<void> {
    const cluster = this.#cluster;
    expect.soft(await identityOf(cluster)).toEqual(this.#identity);
    expect.soft(await workloadContainers(cluster)).toEqual(this.#containers);
    expect
      .soft(await cluster.project.kubectl("exec", "deployment/keeper", "--", "cat", "/data/starts"))
      .toBe("started\n");
    for (const [name, rules] of Object.entries(await onEach(cluster, cluster.nodes, "iptables -S INPUT"))) {
      expect.soft(rules, `the owner's rule on ${name}`).toContain(`-A ${OWN_RULE}`);
    }
  }

  async expectOldCredentials(): Promise<void> {
    for (const [name, options] of Object.entries(this.#credentials)) {
      const asked = name.endsWith(".conf") ? ["get", "nodes"] : ["auth", "whoami"];
      const { code, stderr } = await (await this.#cluster.project.startKubectl([...options, ...asked])).result;
      expect.soft(code, `${name}: ${stderr}`).toBe(0);
    }
  }

  /** The old Secret reads, a Service answers by name, and new pods may do what the old ones did. */
  async expectWorking(): Promise<void> {
    const { project } = this.#cluster;
    expect.soft(atob(await project.kubectl("get", "secret/old", "-o", "jsonpath={.data.word}"))).toBe("swordfish");
    await expect.soft(expectTraffic(project)).resolves.toBeUndefined();
    await expect.soft(this.#runPod("plain", "grep Seccomp: /proc/1/status")).resolves.toMatch(/Seccomp:\s0/);
    await expect.soft(this.#runPod("privileged", "wget -qO- http://web/", "--privileged")).resolves.toBe("hello\n");
  }

  async #runPod(name: string, script: string, ...options: readonly string[]): Promise<string> {
    const { project } = this.#cluster;
    await project.kubectl(
      "run",
      name,
      `--image=${BUSYBOX_IMAGE}`,
      "--restart=OnFailure",
      ...options,
      "--command",
      "--",
      "sh",
      "-c",
      script,
    );
    try {
      await project.kubectl("wait", `pod/${name}`, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=1m");
      return await project.kubectl("logs", name);
    } catch (error) {
      throw new Error(`${error}\n${await project.kubectl("describe", "pod", name)}`);
    } finally {
      await project.kubectl("delete", "pod", name, "--now");
    }
  }

  async #issueCredentials(): Promise<void> {
    const { project, hosts, controllers } = this.#cluster;
    const files = {
      "admin.conf": `cat ${PATHS.adminKubeconfig}`,
      "super-admin.conf": `cat ${PATHS.kubernetes}/super-admin.conf`,
      "alice.conf": "kubeadm kubeconfig user --config /root/kubeadm.yaml --client-name alice",
    };
    await project.kubectl("create", "clusterrolebinding", "alice", "--clusterrole=cluster-admin", "--user=alice");
    for (const [name, script] of Object.entries(files)) {
      writeFileSync(join(project.directory, name), await hosts.sh(controllers[0], script), { mode: 0o600 });
      this.#credentials[name] = [`--kubeconfig=${name}`];
    }
    const server = await project.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}");
    writeFileSync(join(project.directory, "ca.crt"), await hosts.sh(controllers[0], `cat ${PATHS.ca}`));
    const bearer = (token: string): string[] => [
      "--kubeconfig=/dev/null",
      `--server=${server}`,
      "--certificate-authority=ca.crt",
      `--token=${token.trim()}`,
    ];
    this.#credentials["a bound token"] = bearer(await project.kubectl("create", "token", "default", "--duration=24h"));
    await project.kubectl("wait", "secret/token", "--for=jsonpath={.data.token}");
    const stored = await project.kubectl("get", "secret/token", "-o", "jsonpath={.data.token}");
    this.#credentials["a Secret's token"] = bearer(atob(stored));
  }
}

/** A privileged pod that notes each of its starts in a hostPath volume. */
function keeper(node: string): JsonObject {
  const labels = { app: "keeper" };
  const container = {
    name: "keeper",
    image: BUSYBOX_IMAGE,
    command: ["sh", "-c", "echo started >>/data/starts; exec sleep 1000000"],
    securityContext: { privileged: true },
    volumeMounts: [{ name: "data", mountPath: "/data" }],
  };
  const spec = {
    nodeSelector: { "kubernetes.io/hostname": node },
    terminationGracePeriodSeconds: 0,
    containers: [container],
    volumes: [{ name: "data", hostPath: { path: VOLUME, type: "DirectoryOrCreate" } }],
  };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "keeper" },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}
