import { ETCD_HEALTHCHECK_PAIR, PATHS } from "../../../src/render/paths.ts";
import { CONTAINERD_STATE } from "../own-containerd.ts";
import type { KubeadmCluster } from "./index.ts";

/** Lines of output by machine, which makes for a readable difference. */
export type ByMachine = Record<string, string[]>;

const { cert, key } = ETCD_HEALTHCHECK_PAIR;
export const ETCDCTL = `/usr/bin/etcdctl --endpoints https://127.0.0.1:2379 --cacert ${PATHS.etcdCa} --cert ${cert} --key ${key}`;

/** The kubelet's program, as the kernel has it. */
export const KUBELET_PROGRAM = "readlink /proc/$(systemctl show --value -p MainPID kubelet)/exe";

export async function onEach({ hosts }: KubeadmCluster, names: readonly string[], script: string): Promise<ByMachine> {
  const read = async (name: string): Promise<[string, string[]]> => {
    const { stdout, stderr } = await hosts.exec(name, script);
    return [name, (stdout + stderr).split("\n").filter(Boolean)];
  };
  return Object.fromEntries(await Promise.all(names.map(read)));
}

function digestsUnder(paths: string): string {
  return `find ${paths} \\( -type f -exec sha256sum {} + \\) -o -type l -printf '%l %p\\n' 2>/dev/null | sort -k 2`;
}

/** All that configures Kubernetes on each machine. */
export function configurations(cluster: KubeadmCluster): Promise<ByMachine> {
  const paths =
    "/etc/kubernetes /etc/cni /etc/containerd /etc/default/kubelet /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env";
  return onEach(cluster, cluster.nodes, `${digestsUnder(paths)}; systemctl cat kubelet; ${KUBELET_PROGRAM}`);
}

/** The files that an installer might write, and the processes that it might restart. sudo leaves a mark of its own. */
export function machineStates(cluster: KubeadmCluster): Promise<ByMachine> {
  const files = digestsUnder("/etc /root /home /usr/local /var/lib/kubelet/*.yaml /var/backups");
  const script = `${files} | grep -v /.sudo_as_admin_successful
    ls -d /opt/* /var/lib/* /run/bootkeel*; pgrep -l '^(kubelet|containerd|etcd|kube-apiserver)$'`;
  return onEach(cluster, cluster.nodes, script);
}

/** What a takeover keeps. */
export async function identityOf(cluster: KubeadmCluster): Promise<Record<string, unknown>> {
  const { project, controllers, nodes } = cluster;
  const columns = (kind: string, fields: string): Promise<string> =>
    project.kubectl("get", kind, "-A", "--no-headers", "-o", `custom-columns=:.metadata.name,${fields}`);
  const certificates = [PATHS.ca, PATHS.etcdCa, PATHS.frontProxyCa].map(
    (path) => `openssl x509 -noout -fingerprint -in ${path}`,
  );
  const raw = async (path: string): Promise<Record<string, unknown>> =>
    JSON.parse(await project.kubectl("get", "--raw", path));
  return {
    nodes: await columns("nodes", ":.metadata.uid,:.spec.podCIDR,:.spec.taints[*].key,:.spec.unschedulable"),
    services: await columns("services", ":.spec.clusterIP"),
    issuer: (await raw("/.well-known/openid-configuration")).issuer,
    tokenKeys: await raw("/openid/v1/jwks"),
    authorities: await onEach(cluster, controllers, certificates.join("\n")),
    etcdMembers: await onEach(cluster, controllers, `${ETCDCTL} member list | cut -d , -f 1,3,4`),
    runtimes: await onEach(cluster, nodes, `${CONTAINERD_STATE}; tail -v /etc/cni/net.d/*`),
  };
}

/** Each container outside kube-system, with what a restart would change. */
export async function workloadContainers({ project }: KubeadmCluster): Promise<string[]> {
  const status = ":.status.containerStatuses[*]";
  const columns = `custom-columns=:.metadata.name,${status}.containerID,${status}.restartCount,${status}.started`;
  const others = "--field-selector=metadata.namespace!=kube-system";
  return (await project.kubectl("get", "pods", "-A", others, "--no-headers", "-o", columns)).trim().split("\n");
}

/** The keys of Secrets that etcd holds in the clear. */
export async function plainSecrets({ hosts, controllers }: KubeadmCluster): Promise<string[]> {
  const answer = await hosts.sh(controllers[0], `${ETCDCTL} get --prefix /registry/secrets/ -w json`);
  const { kvs } = JSON.parse(answer) as { kvs: { key: string; value: string }[] };
  return kvs.filter(({ value }) => !atob(value).startsWith("k8s:enc:")).map((entry) => atob(entry.key));
}

/** kube-proxy's chains in iptables. The three that are left out are the kubelet's. */
export function proxyChains(cluster: KubeadmCluster): Promise<ByMachine> {
  const script = `for tool in iptables ip6tables iptables-legacy ip6tables-legacy; do $tool-save; done 2>&1 |
    grep -o '^:KUBE-[^ ]*' | grep -vE 'KUBE-(FIREWALL|IPTABLES-HINT|KUBELET-CANARY)'`;
  return onEach(cluster, cluster.nodes, script);
}
