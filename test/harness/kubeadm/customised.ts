import { toYaml } from "../../../src/base/yaml.ts";
import { PATHS } from "../../../src/render/paths.ts";
import { eventually } from "../command.ts";
import { BALANCER, type KubeadmCluster, type KubeadmOptions } from "./index.ts";
import { POD_NETWORK } from "./pod-network.ts";

export const AUDIT_LOG = "/var/log/api-audit/audit.log";
export const EXTRA_NAME = "api.example.test";
export const HAND_EDIT = "--max-requests-inflight=500";
export const STUB = { domain: "corp.example.test", address: "198.51.100.7" };

const POLICY = "/etc/audit-policy/policy.yaml";
const rules = [{ level: "Metadata", resources: [{ group: "", resources: ["namespaces"] }] }, { level: "None" }];

function flags(values: Readonly<Record<string, string>>): { name: string; value: string }[] {
  return Object.entries(values).map(([name, value]) => ({ name, value }));
}

/** What an owner has told kubeadm. */
export const SETTINGS: Pick<KubeadmOptions, "cluster" | "kubelet" | "controllerFiles"> = {
  cluster: {
    apiServer: {
      certSANs: [EXTRA_NAME],
      extraArgs: flags({ "event-ttl": "2h", "audit-policy-file": POLICY, "audit-log-path": AUDIT_LOG }),
      extraVolumes: [
        { name: "audit-policy", hostPath: POLICY, mountPath: POLICY, readOnly: true, pathType: "File" },
        {
          name: "audit",
          hostPath: "/var/log/api-audit",
          mountPath: "/var/log/api-audit",
          pathType: "DirectoryOrCreate",
        },
      ],
    },
    controllerManager: { extraArgs: flags({ "terminated-pod-gc-threshold": "500" }) },
  },
  kubelet: { maxPods: 150 },
  controllerFiles: { [POLICY]: toYaml({ apiVersion: "audit.k8s.io/v1", kind: "Policy", rules }) },
};

/** What an owner has done behind kubeadm's back: a stub domain, and a flag in each API server's manifest. */
export async function editByHand(cluster: KubeadmCluster): Promise<void> {
  const { hosts, controllers } = cluster;
  // The pod network masquerades nothing, so the name server needs a way back to the pods.
  await hosts.sh(BALANCER, `ip route add ${POD_NETWORK} via ${hosts.address(controllers[0])}`);
  await hosts.sh(BALANCER, `systemd-run dnsmasq -k --no-resolv --address=/${STUB.domain}/${STUB.address}`);
  const stub = `${STUB.domain}:53 {\n    errors\n    cache 30\n    forward . ${hosts.address(BALANCER)}\n}\n`;
  await cluster.editCorefile((text) => text + stub);
  // sed's own draft would be a second manifest.
  const edit = `sed 's/^    - kube-apiserver$/&\\n    - ${HAND_EDIT}/' ${PATHS.manifests}/kube-apiserver.yaml >/root/edited
    cat /root/edited >${PATHS.manifests}/kube-apiserver.yaml`;
  const restarted = `pgrep -f '^kube-apiserver ${HAND_EDIT}'; curl -fsSk https://127.0.0.1:6443/readyz`;
  await Promise.all(
    controllers.map(async (name) => {
      await hosts.sh(name, edit);
      await eventually(() => hosts.sh(name, restarted), 180);
    }),
  );
  await eventually(() =>
    cluster.project.kubectl("-n", "kube-system", "wait", "--for=condition=Ready", "pods", "--all"),
  );
}
