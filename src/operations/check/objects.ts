import type { JsonObject } from "../../base/json.ts";
import { quoteAll } from "../../base/shell.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { hostPort } from "../../net/address.ts";

export const CHECK_LABEL = "bootkeel/check";
export const SERVICE = "web";
const PORT = 8080;
const LARGE_BYTES = 1 << 20;
/** Routes and Service rules take a moment to follow a new pod, so a failing probe is repeated for this long. */
const SETTLE_SECONDS = 30;

export interface TestSpace {
  readonly namespace: string;
  readonly image: string;
}

export interface Targets {
  readonly pods: readonly { readonly node: string; readonly address: string }[];
  readonly serviceAddresses: readonly string[];
  readonly serviceName: string;
}

export function namespaceFor({ namespace }: TestSpace): KubeObject {
  const labels = { [CHECK_LABEL]: "true", "pod-security.kubernetes.io/enforce": "restricted" };
  return { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } };
}

/** An account of its own saves waiting for the default one. */
export function accountFor({ namespace }: TestSpace): KubeObject {
  return {
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "probe", namespace },
    automountServiceAccountToken: false,
  };
}

export function serviceFor({ namespace }: TestSpace): KubeObject {
  const spec = { selector: { role: "server" }, ports: [{ port: PORT }], ipFamilyPolicy: "PreferDualStack" };
  return { apiVersion: "v1", kind: "Service", metadata: { name: SERVICE, namespace }, spec };
}

export function serverOn(space: TestSpace, node: string): KubeObject {
  const script = `echo hi > /tmp/small; head -c ${LARGE_BYTES} /dev/zero > /tmp/large; exec httpd -f -p ${PORT} -h /tmp`;
  return pod(space, "server", node, script);
}

/**
 * Prints `ok LAYER TARGET` or `failed LAYER TARGET` for each probe. The failures also go to its termination message,
 * which arrives even where logs do not. A layer is probed only if the one beneath it works.
 */
export function clientOn(space: TestSpace, node: string, { pods, serviceAddresses, serviceName }: Targets): KubeObject {
  const probe = (layer: string, target: string, ...command: string[]): string =>
    `probe ${quoteAll([layer, target, ...command])}`;
  const small = (host: string): string[] => ["fetch", `${hostPort(host, PORT)}/small`, "3"];
  const large = (host: string): string[] => ["fetch", `${hostPort(host, PORT)}/large`, `${LARGE_BYTES}`];
  const all = (lines: readonly string[]): string =>
    `${lines.map((line) => `${line} &`).join("\n")}\nwait\n[ ! -s /dev/termination-log ] || exit 0`;
  const script = `fetch() { [ "$(timeout 8 wget -q -O - "http://$1" | wc -c)" = "$2" ]; }
resolves() { timeout 8 nslookup "$1" | grep -qwF "$2"; }
probe() {
  what="$1 $2"; shift 2; end=$(($(date +%s) + ${SETTLE_SECONDS}))
  until "$@" 2> /dev/null; do
    if [ "$(date +%s)" -ge $end ]; then echo "failed $what" | tee -a /dev/termination-log; return 1; fi
    sleep 0.3
  done
  echo "ok $what"
}
${all(pods.map(({ node, address }) => `${probe("pod-network", `${address} on ${node}`, ...small(address))} && ${probe("large-payload", `${address} on ${node}`, ...large(address))}`))}
${all(serviceAddresses.map((address) => probe("services", address, ...small(address))))}
${probe("dns", serviceName, "resolves", `${serviceName}.`, serviceAddresses[0] ?? "")} && ${probe("dns", SERVICE, ...large(SERVICE))}
exit 0`;
  return pod(space, "client", node, script);
}

function pod({ namespace, image }: TestSpace, role: string, node: string, script: string): KubeObject {
  const container: JsonObject = {
    name: role,
    image,
    imagePullPolicy: "IfNotPresent",
    // In a command, Kubernetes reads `$(NAME)` as a variable of its own and `$$` as a plain `$`.
    command: ["sh", "-c", script.replaceAll("$", () => "$$")],
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
  };
  const onNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: `${role}-${node}`, namespace, labels: { role } },
    spec: {
      // By affinity rather than by name, so that the scheduler is tested too.
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onNode] } } },
      tolerations: [{ operator: "Exists" }],
      serviceAccountName: "probe",
      restartPolicy: "Never",
      terminationGracePeriodSeconds: 0,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: 65534,
        runAsGroup: 65534,
        seccompProfile: { type: "RuntimeDefault" },
      },
      containers: [container],
      volumes: [{ name: "tmp", emptyDir: {} }],
    },
  };
}
