import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { expect } from "vitest";
import { eventually } from "../command.ts";
import { failuresOf } from "../failures.ts";
import { adoptArguments } from "./adoption.ts";
import { AUDIT_LOG, EXTRA_NAME, HAND_EDIT, STUB } from "./customised.ts";
import type { KubeadmCluster } from "./index.ts";
import { KUBELET_PROGRAM, machineStates, onEach, plainSecrets, proxyChains } from "./observe.ts";

export async function expectEmptyPlan({ project }: KubeadmCluster): Promise<void> {
  const { code, stdout, stderr } = await project.bootkeel("plan", "--exit-code");
  expect.soft(code, stdout + stderr).toBe(0);
}

/** Bootkeel's kubelets run, Secrets are encrypted, kube-proxy has left iptables, and nothing remains to do. */
export async function expectTakenOver(cluster: KubeadmCluster): Promise<void> {
  const each = (value: unknown): object => Object.fromEntries(cluster.nodes.map((name) => [name, value]));
  const kubelets = await onEach(cluster, cluster.nodes, KUBELET_PROGRAM);
  expect.soft(kubelets).toEqual(each([expect.stringMatching(/^\/opt\/bootkeel\//)]));
  expect.soft(await plainSecrets(cluster), "Secrets in the clear").toEqual([]);
  expect.soft(await proxyChains(cluster), "dead chains").toEqual(each([]));
  await expectEmptyPlan(cluster);
}

/** `adopt` names the cause and a way out, and writes nothing here or on the machines. */
export async function expectRefusal(cluster: KubeadmCluster, cause: RegExp): Promise<void> {
  const { project } = cluster;
  const before = await machineStates(cluster);
  const failures = await failuresOf(project, ...(await adoptArguments(cluster)));
  console.log(failures);
  expect.soft(failures.map((failure) => `${failure.where} ${failure.cause}`).join("\n")).toMatch(cause);
  expect.soft(failures.filter(({ fix }) => !fix)).toEqual([]);
  expect.soft([project.file, project.stateDirectory].filter((path) => existsSync(path))).toEqual([]);
  expect.soft(await machineStates(cluster)).toEqual(before);
}

/** All of the owner's settings and edits are in force on these controllers. */
export async function expectCustomised(cluster: KubeadmCluster, controllers: readonly string[]): Promise<void> {
  const { project, hosts } = cluster;
  for (const name of controllers) {
    const flags = (await hosts.sh(name, "ps -ww -o args= -C kube-apiserver,kube-controller")).split(/\s+/);
    expect
      .soft(flags, name)
      .toEqual(expect.arrayContaining([HAND_EDIT, "--event-ttl=2h", "--terminated-pod-gc-threshold=500"]));
    const audited = `get --raw /api/v1/namespaces/default?by=${randomUUID()}`.split(" ");
    const server = [`--server=https://${hosts.address(name)}:6443`, `--tls-server-name=${EXTRA_NAME}`];
    await expect.soft(project.kubectl(...server, ...audited)).resolves.toContain("Namespace");
    const logged = (): Promise<string> => hosts.sh(name, `grep -F '${audited[2]}' ${AUDIT_LOG}`);
    await expect.soft(eventually(logged, 10), `${name}'s audit log`).resolves.toContain("Metadata");
  }
  const capacities = await project.kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.capacity.pods}");
  expect.soft(capacities).toMatch(/^(150 ?)+$/);
  const lookUp = (): Promise<string> =>
    project.kubectl("exec", "deployment/client", "--", "nslookup", "-type=a", `db.${STUB.domain}.`);
  await expect.soft(eventually(lookUp, 120)).resolves.toContain(STUB.address);
}
