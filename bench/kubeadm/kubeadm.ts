import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { PATHS } from "../../src/render/paths.ts";
import { type Stock, stockOf } from "../../test/harness/kubeadm/stock.ts";
import type { Installer, Span, Timed } from "../cluster/installer.ts";
import type { Rig } from "../cluster/rig.ts";
import { now } from "../measure.ts";
import { CONFIG, configOf, DISCOVERY, discoveryFile, PATCHES, podRangeOf } from "./files.ts";
import { linkCommand, prepareHost, stageVersion } from "./supply.ts";

const KUBECTL = `kubectl --kubeconfig ${PATHS.adminKubeconfig}`;

type Run = (machine: string, label: string, script: string, stdin?: string) => Promise<void>;

/** kubeadm, driven as tightly as a script can: straight on the hosts, with no SSH and no pauses. */
export class Kubeadm implements Installer {
  readonly name = "kubeadm";
  readonly #rig: Rig;
  readonly #stocks = new Map<string, Stock>();

  constructor(rig: Rig) {
    this.#rig = rig;
  }

  async onPreparedHosts(version: string): Promise<Timed> {
    const [rig, stock] = [this.#rig, await this.#stock(version)];
    await rig.bootPrepared(`kubeadm-${version}`, () => rig.each((name) => prepareHost(rig, name, stock)));
    await this.#configure(stock);
    return () => this.#recorded((run) => this.#install(run));
  }

  async onBlankHosts(version: string): Promise<Timed> {
    const [rig, stock] = [this.#rig, await this.#stock(version)];
    await rig.bootBlank();
    await this.#configure(stock);
    return async () => {
      await rig.each((name) => prepareHost(rig, name, stock));
      return this.#recorded((run) => this.#install(run));
    };
  }

  async stageUpgrade(version: string): Promise<Timed> {
    const stock = await this.#stock(version);
    await this.#rig.each((name) => stageVersion(this.#rig, name, stock));
    return () => this.#recorded((run) => this.#upgrade(run, stock));
  }

  async #stock(version: string): Promise<Stock> {
    const stock = this.#stocks.get(version) ?? (await stockOf(version));
    this.#stocks.set(version, stock);
    return stock;
  }

  /** Writes kubeadm's configuration, and routes between the machines' pod ranges. */
  async #configure({ release }: Stock): Promise<void> {
    const rig = this.#rig;
    const hex = (bytes: number): string => randomBytes(bytes).toString("hex");
    const secrets = { token: `${hex(3)}.${hex(8)}`, certificateKey: hex(32) };
    await rig.each(async (name) => {
      const routes = rig.names
        .filter((other) => other !== name)
        .map((other) => `ip route add ${podRangeOf(rig, other)} via ${rig.hosts.address(other)}`);
      await rig.hosts.sh(name, ["echo 1 >/proc/sys/net/ipv4/ip_forward", ...routes].join("\n"));
      await rig.hosts.writeFile(name, CONFIG, configOf(rig, name, release, secrets));
    });
  }

  async #recorded(work: (run: Run) => Promise<void>): Promise<Span[]> {
    const spans: Span[] = [];
    await work(async (machine, label, script, stdin) => {
      const start = now();
      await this.#rig.hosts.sh(machine, script, stdin);
      spans.push({ label, machine, start, end: now() });
    });
    return spans;
  }

  async #install(run: Run): Promise<void> {
    const rig = this.#rig;
    const [first, ...controllers] = rig.shape.controllers;
    await run(
      first,
      "init",
      `timeout 120 kubeadm init --config ${CONFIG} ${controllers.length > 0 ? "--upload-certs" : ""}`,
    );
    const discovery = discoveryFile(rig, readFileSync(`/proc/${rig.pidOf(first)}/root${PATHS.ca}`, "utf8"));
    const join = (name: string): Promise<void> =>
      run(name, "join", `cat >${DISCOVERY}; timeout 120 kubeadm join --config ${CONFIG}`, discovery);
    const inTurn = async (): Promise<void> => {
      for (const name of controllers) await join(name);
    };
    const joining = rig.shape.controllersJoinTogether ? controllers.map(join) : [inTurn()];
    await Promise.all([...joining, ...rig.shape.workers.map(join)]);
  }

  /** In Bootkeel's order: every control plane, then each machine drained and its kubelet replaced, one at a time. */
  async #upgrade(run: Run, { release }: Stock): Promise<void> {
    const { names, shape } = this.#rig;
    const [first, ...controllers] = shape.controllers;
    const version = `v${release.kubernetes}`;
    const options = `--patches ${PATCHES} --certificate-renewal=false`;
    const upgradeNode = (name: string): Promise<void> => run(name, "upgrade node", `kubeadm upgrade node ${options}`);
    // Its checks want a Corefile that the packaged CoreDNS cannot read, and a pause image with a `-v` flag.
    await run(first, "upgrade apply", `kubeadm upgrade apply ${version} --yes --skip-phases preflight ${options}`);
    for (const name of controllers) await upgradeNode(name);
    await Promise.all(shape.workers.map(upgradeNode));
    // A new kubelet restarts its API server, which is away and then refuses everyone until it has read the RBAC rules.
    const retried = (command: string): string =>
      `tries=0; until ${command}; do tries=$((tries + 1)); [ $tries -lt 60 ] || exit 1; sleep 1; done`;
    for (const name of names) {
      await run(first, `drain ${name}`, retried(`${KUBECTL} drain ${name} --ignore-daemonsets --delete-emptydir-data`));
      await run(name, "restart kubelet", `${linkCommand(release, "kubelet")}; systemctl restart kubelet`);
      const conditions = [`'jsonpath={.status.nodeInfo.kubeletVersion}=${version}'`, "condition=Ready"];
      const waits = conditions.map((condition) => `${KUBECTL} wait node/${name} --timeout=2m --for=${condition}`);
      await run(first, `uncordon ${name}`, [...waits, `${KUBECTL} uncordon ${name}`].map(retried).join("\n"));
    }
  }
}
