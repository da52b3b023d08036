import { expect, test } from "vitest";
import {
  type ClusterEdits,
  KEYS,
  type MachineEdits,
  PKI,
  translated,
} from "../../../../test/harness/kubeadm-survey.ts";
import { toYaml } from "../../../base/yaml.ts";

const alone = (all: MachineEdits): ClusterEdits => ({ names: ["c1"], all });
const worker = (w1: MachineEdits): ClusterEdits => ({ on: { w1 } });

function encrypting(resources: string[], secret = "a2V5"): MachineEdits {
  const config = { resources: [{ resources, providers: [{ aescbc: { keys: [{ name: "1", secret }] } }] }] };
  return {
    apiServer: { flags: { "encryption-provider-config": `${PKI}/enc.yaml` } },
    files: { [`${PKI}/enc.yaml`]: toYaml(config) },
  };
}

const stray = { id: "f", name: "gone", peerURLs: ["https://10.9.0.99:2380"], clientURLs: [], isLearner: false };
const backup = { "/etc/kubernetes/manifests/etcd.yaml.bak": "metadata: {name: etcd}" };

test.each<[string, string, ClusterEdits]>([
  ["adopt.version", "runs 1.29.1, and Bootkeel knows", alone({ version: "v1.29.1" })],
  ["adopt.version", "different versions", { on: { c2: { version: "v1.33.5" } } }],
  ["adopt.version", "kubelet is at 1.32.3", worker({ version: "v1.32.3" })],
  ["adopt.runtime", "cri-o", worker({ node: { status: { nodeInfo: { containerRuntimeVersion: "cri-o://1.33" } } } })],
  ["adopt.no-ca-key", "etcd CA is missing", { all: { files: { [`${PKI}/etcd/ca.key`]: null } } }],
  ["adopt.no-ca-key", "service-account", alone({ files: { [`${PKI}/sa.key`]: null } })],
  ["adopt.bad-authority", "does not belong", alone({ files: { [`${PKI}/ca.key`]: KEYS.etcd.key.reveal() } })],
  ["adopt.unsupported", "does not hold the cluster's", worker({ files: { [`${PKI}/ca.crt`]: KEYS.etcd.cert } })],
  ["adopt.unsupported", "calls itself other", worker({ kubeletFlags: ["--hostname-override=other"] })],
  ["adopt.unsupported", "cgroup driver cgroupfs", worker({ kubelet: { cgroupDriver: "cgroupfs" } })],
  ["adopt.unsupported", "its data in /data", worker({ kubeletFlags: ["--root-dir=/data"] })],
  ["adopt.unsupported", "port 8443", alone({ apiServer: { flags: { "secure-port": "8443" } } })],
  ["adopt.unsupported", "advertises 10.0.2.15", alone({ apiServer: { flags: { "advertise-address": "10.0.2.15" } } })],
  ["adopt.unsupported", "second manifest", alone({ files: backup })],
  ["adopt.unsupported", "all of its data", alone({ etcd: { flags: { "wal-dir": "/wal" } } })],
  ["adopt.unsupported", "encrypts configmaps", alone(encrypting(["secrets", "configmaps"]))],
  ["adopt.unsupported", "cannot be read", alone({ ...encrypting(["secrets"]), files: {} })],
  [
    "adopt.unsupported",
    "other encryption keys",
    { all: encrypting(["secrets"]), on: { c2: encrypting(["secrets"], "b2xk") } },
  ],
  [
    "adopt.unsupported",
    "podCIDR is",
    { on: { c2: { controllerManager: { flags: { "cluster-cidr": "10.5.0.0/16" } } } } },
  ],
  ["adopt.unsupported", "lies inside", alone({ controllerManager: { flags: { "cluster-cidr": "10.9.0.0/16" } } })],
  [
    "adopt.unsupported",
    "is at 10.96.0.3",
    { survey: { services: [{ name: "kube-system/kube-dns", clusterIP: "10.96.0.3", hasExternalIPs: false }] } },
  ],
  ["adopt.unsupported", "hide every stored object", alone({ apiServer: { flags: { "etcd-prefix": "/prod" } } })],
  ["adopt.refused", "2 things", { names: ["c1"], survey: { members: [stray] } }],
])("%s: %s", (code, words, edits) => {
  expect(() => translated(edits)).toThrow(expect.objectContaining({ code, message: expect.stringContaining(words) }));
});

test("the keys of encrypted Secrets go to the state, and not into the file", () => {
  const { providers, text, copies } = translated(alone(encrypting(["secrets"])));
  expect(JSON.parse(providers.reveal())).toEqual([{ aescbc: { keys: [{ name: "1", secret: "a2V5" }] } }]);
  expect([text.includes("a2V5"), copies.size]).toEqual([false, 0]);
});
