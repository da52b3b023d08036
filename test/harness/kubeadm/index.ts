import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { JsonObject } from "../../../src/base/json.ts";
import { toYaml } from "../../../src/base/yaml.ts";
import { diskOf } from "../../../src/platforms/sandbox/disk.ts";
import { asRoot } from "../../../src/platforms/sandbox/root.ts";
import { PATHS } from "../../../src/render/paths.ts";
import { PlainHosts } from "../plain-hosts.ts";
import { Project } from "../project.ts";
import { changeTree } from "../trees.ts";
import { giveImagesScript } from "../warm.ts";
import { imagesOf, imageTags } from "./images.ts";
import { POD_NETWORK, podNetworkObjects } from "./pod-network.ts";
import { KUBEADM_API, KUBELET_ALLOWANCES, PROXY_ALLOWANCES, type Stock, stockOf } from "./stock.ts";
import { kubeadmTree, runtimeTree } from "./system.ts";

/** The host of the balancer in front of several controllers. It is no Node. */
export const BALANCER = "lb";

/** It reads the kernel's configuration, which a host that shares a kernel lacks. */
const IGNORED_CHECKS = "--ignore-preflight-errors=SystemVerification";

export interface KubeadmOptions {
  readonly version: string;
  readonly controllers: readonly [string, ...string[]];
  readonly workers?: readonly string[];
  /** Hosts that have containerd and the images, and never see kubeadm. The balancer counts them as controllers. */
  readonly spares?: readonly string[];
  /** More fields for kubeadm's ClusterConfiguration. */
  readonly cluster?: JsonObject;
  /** More fields for the KubeletConfiguration. */
  readonly kubelet?: JsonObject;
  /** Files that controllers have before kubeadm runs. */
  readonly controllerFiles?: Readonly<Record<string, string>>;
}

/** A cluster that the real kubeadm builds as its manual says, and an empty folder from which to adopt it. */
export class KubeadmCluster {
  readonly hosts: PlainHosts;
  /** Its kubectl uses kubeadm's admin.conf until `refreshKubeconfig`. */
  readonly project: Project;
  readonly controllers: readonly [string, ...string[]];
  readonly nodes: readonly string[];
  readonly stock: Stock;
  /** What `kubeadm token create` printed, for a worker. */
  joinCommand = "";
  readonly #options: KubeadmOptions;

  private constructor(options: KubeadmOptions, stock: Stock, hosts: PlainHosts) {
    this.#options = options;
    this.stock = stock;
    this.hosts = hosts;
    this.controllers = options.controllers;
    this.nodes = [...options.controllers, ...(options.workers ?? [])];
    const machines = [hosts.machine(options.controllers[0], "control-plane")];
    this.project = new Project({ kubernetes: { version: stock.release.kubernetes }, machines }, hosts);
  }

  /** Boots the hosts, with packages installed and images pulled. */
  static async boot(options: KubeadmOptions): Promise<KubeadmCluster> {
    const { controllers, workers = [], spares = [] } = options;
    const nodes = [...controllers, ...workers];
    const balancers = controllers.length > 1 ? [BALANCER] : [];
    const stock = await stockOf(options.version);
    const tree = await kubeadmTree(stock);
    const images = await imagesOf(stock, tree);
    const hosts = await PlainHosts.create([...nodes, ...spares, ...balancers]);
    const seeds = [...nodes, ...spares].map((name) => giveImagesScript(images, diskOf(hosts.sandbox, name)));
    await hosts.powerOff(...hosts.names);
    await asRoot(seeds.join("\n"), "give hosts their images");
    await changeTree(hosts, nodes, tree);
    await changeTree(hosts, [...spares, ...balancers], await runtimeTree());
    return new KubeadmCluster(options, stock, hosts);
  }

  /** Returns when every Node is Ready and cluster DNS runs. */
  async install(): Promise<void> {
    const { hosts, project, controllers } = this;
    const [first, ...others] = controllers;
    const { workers = [], controllerFiles = {} } = this.#options;
    await Promise.all(this.nodes.map((name) => hosts.exec(name, "systemctl is-system-running --wait")));
    for (const [path, content] of Object.entries(controllerFiles)) {
      await Promise.all(controllers.map((name) => hosts.writeFile(name, path, content)));
    }
    if (others.length > 0) await this.#startBalancer();

    await hosts.writeFile(first, "/root/kubeadm.yaml", this.#configuration());
    const upload = others.length > 0 ? "--upload-certs" : "";
    const printed = await hosts.sh(first, `kubeadm init --config /root/kubeadm.yaml ${upload} ${IGNORED_CHECKS}`);
    const kubeconfig = await hosts.sh(first, `cat ${PATHS.adminKubeconfig}`);
    writeFileSync(join(project.directory, "kubeconfig"), kubeconfig, { mode: 0o600 });
    // The packaged CoreDNS does not know the cache plugin's `disable`.
    await this.editCorefile((text) => text.replace(/cache 30 \{[^}]*\}/, "cache 30"));
    await project.kubectlApply(...podNetworkObjects());
    if (workers.length === 0) await project.kubectl("taint", "nodes", first, "node-role.kubernetes.io/control-plane-");

    const command = await hosts.sh(first, "kubeadm token create --print-join-command");
    this.joinCommand = `${command.trim()} ${IGNORED_CHECKS}`;
    const asController = `--control-plane ${/--certificate-key \w+/.exec(printed)?.[0]}`;
    const inTurn = async (): Promise<void> => {
      for (const name of others) await hosts.sh(name, `${this.joinCommand} ${asController}`);
    };
    await Promise.all([inTurn(), ...workers.map((name) => hosts.sh(name, this.joinCommand))]);
    await project.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=3m");
    await project.kubectl("-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=3m");
  }

  async editCorefile(edit: (text: string) => string): Promise<void> {
    const map = ["-n", "kube-system", "configmap/coredns"];
    const Corefile = edit(await this.project.kubectl("get", ...map, "-o", "jsonpath={.data.Corefile}"));
    await this.project.kubectl("patch", ...map, "--patch", JSON.stringify({ data: { Corefile } }));
  }

  #configuration(): string {
    const { release } = this.stock;
    const tags = imageTags(release);
    const cluster = {
      apiVersion: KUBEADM_API,
      kind: "ClusterConfiguration",
      kubernetesVersion: `v${release.kubernetes}`,
      ...(this.controllers.length > 1 && { controlPlaneEndpoint: `${this.hosts.address(BALANCER)}:6443` }),
      networking: { podSubnet: POD_NETWORK },
      etcd: { local: { imageTag: tags.etcd } },
      dns: { imageTag: tags.coredns },
      ...this.#options.cluster,
    };
    const documents = [cluster, { ...KUBELET_ALLOWANCES, ...this.#options.kubelet }, PROXY_ALLOWANCES];
    return documents.map((document) => toYaml(document)).join("---\n");
  }

  /** Like the HAProxy of kubeadm's guide, it checks /healthz with no credentials. */
  async #startBalancer(): Promise<void> {
    const servers = [...this.controllers, ...(this.#options.spares ?? [])].map(
      (name) => `server ${name} ${this.hosts.address(name)}:6443 check check-ssl verify none inter 1s rise 1`,
    );
    const config = `global
      maxconn 1000
    listen api
      bind :6443
      option httpchk GET /healthz
      option redispatch 1
      timeout connect 5s
      timeout client 1h
      timeout server 1h
      ${servers.join("\n")}\n`;
    await this.hosts.writeFile(BALANCER, "/etc/haproxy/haproxy.cfg", config);
    await this.hosts.sh(BALANCER, "systemctl is-system-running --wait || true; systemctl enable --now haproxy");
  }
}
