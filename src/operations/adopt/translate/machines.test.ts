import fc from "fast-check";
import { expect, test } from "vitest";
import { type MachineEdits, translated } from "../../../../test/harness/kubeadm-survey.ts";
import { declaredMachines } from "../../../config/expand.ts";
import { resourcesToReserve } from "../../../render/settings/reservation.ts";

const settingsOf = (all: MachineEdits) => declaredMachines(translated({ names: ["c1"], all }).cluster)[0]?.settings;

test("however kubelets differ, each machine keeps its own settings, and sets no more aside than it does", () => {
  const kubelet = fc.record(
    {
      maxPods: fc.constantFrom(110, 250),
      podPidsLimit: fc.constantFrom(1000, 2000),
      systemReserved: fc.constantFrom({ cpu: "1" }, { memory: "1Gi" }),
      kubeReserved: fc.constant({ memory: "1Gi" }),
      serializeImagePulls: fc.constant(false),
    },
    { requiredKeys: [], noNullPrototype: true },
  );
  const names = ["c1", "w1", "w2", "w3"];
  const holds = fc.property(fc.array(kubelet, { minLength: 1, maxLength: 4 }), (configs) => {
    const configOf = (name: string) => configs[names.indexOf(name) % configs.length] ?? {};
    const { cluster, unresolved } = translated({
      names,
      on: Object.fromEntries(names.map((name) => [name, { kubelet: configOf(name) }])),
    });
    expect(unresolved).toEqual([]);
    for (const { name, settings } of declaredMachines(cluster)) {
      expect(settings.kubelet?.config).toMatchObject({ podPidsLimit: -1, ...configOf(name) });
      expect(settings.kubelet?.config?.maxPods).toBe(configOf(name).maxPods);
      expect(resourcesToReserve(settings.kubelet)).toEqual([]);
    }
  });
  fc.assert(holds, { seed: 1, numRuns: 15 });
});

test("a kubelet with one threshold gains no others", () => {
  for (const edits of [
    { kubelet: { evictionHard: { "memory.available": "1Gi" } } },
    { kubeletFlags: ["--eviction-hard=memory.available<1Gi"] },
  ]) {
    expect(settingsOf(edits)?.kubelet?.config?.evictionHard).toMatchObject({
      "memory.available": "1Gi",
      "nodefs.available": "0%",
    });
  }
});

test("drop-ins and flags count as the kubelet counts them", () => {
  const files = {
    "/etc/kubelet.d/20-b.conf": "maxPods: 20",
    "/etc/kubelet.d/10-a.conf": "maxPods: 10\nfailSwapOn: false",
  };
  expect(settingsOf({ files, kubeletFlags: ["--config-dir", "/etc/kubelet.d", "--v=2"] })).toMatchObject({
    swap: "keep",
    kubelet: { config: { maxPods: 20 }, flags: { v: "2" } },
  });
});

test("people's labels and taints are in the file, and those that controllers keep are not", () => {
  const managedFields = [{ manager: "nfd-master", fieldsV1: { "f:metadata": { "f:labels": { "f:avx": {} } } } }];
  const taints = [
    { key: "gpu", value: "yes", effect: "NoSchedule" },
    { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" },
  ];
  const node = { metadata: { labels: { rack: "07", avx: "true" }, managedFields }, spec: { taints } };
  const { labels, taints: written } = translated({ on: { w1: { node } } }).cluster.machines[3] ?? {};
  expect([labels, written]).toEqual([{ rack: "07" }, ["gpu=yes:NoSchedule"]]);
});

test("where one control-plane node takes workloads, the others stay tainted", () => {
  const { cluster } = translated({ on: { c2: { node: { spec: { taints: [] } } } } });
  expect(cluster.controlPlane.schedulable).toBe(true);
  expect(cluster.machines.filter(({ taints }) => taints).map(({ name }) => name)).toEqual(["c1", "c3"]);
});

test.each<[string, MachineEdits]>([
  ["readOnlyPort: 10255", { kubelet: { readOnlyPort: 10255 } }],
  ["is not a field", { kubelet: { maxPodz: 1 } }],
  ["kubelet-serving-ca.crt", { kubelet: { serverTLSBootstrap: true } }],
  ["w1: The kubelet has HTTPS_PROXY", { variables: ["HTTPS_PROXY"] }],
  ["unit sets RequiresMountsFor", { directives: ["RequiresMountsFor"] }],
  ["KUBE-MARK-MASQ", { traits: ["cni-uses-proxy-chain"] }],
])("listed: %s", (words, w1) => {
  expect(translated({ on: { w1 } }).unresolved).toEqual([expect.stringContaining(words)]);
});
