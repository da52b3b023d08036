import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import type { KubeObject } from "../../src/kube/objects.ts";
import { objectPath } from "../../src/kube/paths.ts";
import type { Pod } from "../../src/kube/types.ts";
import { contextOf } from "../../src/render/context.ts";
import { kubeconfigText } from "../../src/render/kubeconfig.ts";
import { roleLabel } from "../../src/render/node.ts";
import { selfHostedManifests } from "../../src/render/self-hosting/manifests.ts";
import { HOSTED_LABEL } from "../../src/render/self-hosting/names.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { condaPrograms } from "../harness/conda.ts";
import { Command, eventually } from "../harness/index.ts";
import { renderInput } from "../harness/render.ts";

const PODS = "/api/v1/namespaces/kube-system/pods";

async function startDaemonSetController(api: BareApi): Promise<void> {
  const { cert, key } = await api.identity("controller", "system:masters");
  const kubeconfig = join(api.directory, "controller.conf");
  const login = { "client-certificate": cert, "client-key": key };
  writeFileSync(kubeconfig, kubeconfigText(`https://127.0.0.1:${api.port}`, api.caPath, login));
  const program = join(await condaPrograms("kubernetes-server=1.34.3", "etcd=3.4"), "kube-controller-manager");
  const flags = [`--kubeconfig=${kubeconfig}`, "--controllers=daemonset", "--leader-elect=false", "--secure-port=0"];
  const controller = new Command([program, ...flags], { env: {} });
  onTestFinished(async () => void (await controller.kill()));
}

test("a rollout ends although the new pod's readiness wavers, as it does on a shared port", async () => {
  const api = await startBareApi();
  onTestFinished(() => api.stop());
  await startDaemonSetController(api);
  const names = async (): Promise<string[]> => (await api.admin.list<Pod>(PODS)).map(({ metadata }) => metadata.name);
  const podBeside = (other?: string): Promise<string> =>
    eventually(async () => {
      const found = (await names()).filter((name) => name !== other);
      expect(found).toHaveLength(1);
      return String(found[0]);
    }, 60);
  const report = (pod: string, status: string, since = new Date()): Promise<unknown> =>
    api.admin.mergePatch(`${PODS}/${pod}/status`, {
      status: { phase: "Running", conditions: [{ type: "Ready", status, lastTransitionTime: since.toISOString() }] },
    });

  const labels = { [roleLabel("control-plane")]: "", [HOSTED_LABEL]: "true" };
  await api.admin.apply({ apiVersion: "v1", kind: "Node", metadata: { name: "c1", labels } });
  const input = await renderInput({ controlPlane: { mode: "selfHosted" } });
  const daemonSet = selfHostedManifests(contextOf(input))[0]?.objects[0] as KubeObject;
  await api.admin.apply(daemonSet);
  const old = await podBeside();
  await report(old, "True", new Date(0));

  const edit = { spec: { template: { metadata: { annotations: { edited: "true" } } } } };
  await api.admin.mergePatch(objectPath(daemonSet), edit);
  const next = await podBeside(old);
  await sleep(1000);
  expect(await names()).toContain(old);

  await report(next, "True");
  await report(next, "False");
  await sleep(3000);
  await report(next, "True");
  await eventually(async () => expect(await names()).toEqual([next]), 30);
});
