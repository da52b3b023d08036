import { readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import type { JsonObject } from "../../../src/base/json.ts";
import { toYaml } from "../../../src/base/yaml.ts";
import { REVISION_VARIABLE } from "../../../src/render/machine-config.ts";
import { PATHS } from "../../../src/render/paths.ts";
import type { Command } from "../command.ts";
import type { KubeadmCluster } from "./index.ts";

/** Leaves only the lock file in the folder, since the hosts' network has no mirror, and gives `adopt`'s command line. */
export async function adoptArguments({ project, hosts, controllers, stock }: KubeadmCluster): Promise<string[]> {
  const machines = [hosts.machine(controllers[0], "control-plane")];
  project.write({ kubernetes: { version: stock.release.kubernetes }, machines });
  await project.fetchRelease();
  rmSync(project.file);
  const login = ["--identity-file", hosts.identityFile, "--ssh-config", "/dev/null"];
  return ["adopt", `admin@${hosts.address(controllers[0])}`, ...login, "--name", "test", "--source", "packages"];
}

/** Runs Bootkeel, which must succeed, and prints all that it said. After a failure it saves the hosts' logs. */
export async function shown({ project }: KubeadmCluster, ...args: readonly string[]): Promise<string> {
  const { code, stdout, stderr } = await project.bootkeel(...args);
  console.log(`$ bootkeel ${args.join(" ")}\n${stderr}${stdout}`);
  if (code === 0) return stdout + stderr;
  await project.saveLogs();
  throw new Error(`bootkeel ${args[0]} exited with ${code}:\n${stderr.split("\n").slice(-30).join("\n")}`);
}

export async function adopt(cluster: KubeadmCluster): Promise<string> {
  const printed = await shown(cluster, ...(await adoptArguments(cluster)));
  console.log(readFileSync(cluster.project.file, "utf8"));
  return printed;
}

export function editClusterFile({ project }: KubeadmCluster, changes: (file: JsonObject) => JsonObject): void {
  const file: JsonObject = parse(readFileSync(project.file, "utf8"));
  project.write({ ...file, ...changes(file) });
}

/** Starts the takeover, and kills it as soon as `count` controllers have an API server manifest of Bootkeel's. */
export async function killTakeover({ project, hosts, controllers }: KubeadmCluster, count: number): Promise<void> {
  const apply: Command = await project.start("apply", "--yes");
  const script = `grep -q ${REVISION_VARIABLE} ${PATHS.manifests}/kube-apiserver.yaml`;
  while (apply.child.exitCode === null) {
    const results = await Promise.all(controllers.map((name) => hosts.exec(name, script)));
    if (results.filter(({ code }) => code === 0).length >= count) break;
    await sleep(500);
  }
  const { code, stdout, stderr } = await apply.kill();
  console.log(`$ bootkeel apply --yes\n${stderr}${stdout}`);
  if (code !== -1) throw new Error(`apply exited with ${code} before it could be killed`);
}

/** A kubeconfig's credentials, with each of these machines' API servers in place of its own. */
export function atEach({ hosts }: KubeadmCluster, kubeconfig: string, controllers: readonly string[]): string {
  const config = parse(kubeconfig);
  const clusters = controllers.map((name) => ({
    name,
    cluster: { ...config.clusters[0].cluster, server: `https://${hosts.address(name)}:6443` },
  }));
  return toYaml({ ...config, clusters });
}
