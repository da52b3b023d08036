import type { AddonSettings } from "../../config/cluster.ts";
import { IMAGES } from "../../config/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { BuiltinAddon } from "./addon.ts";
import { part, service, workload } from "./parts.ts";

const NAME = "headlamp";
const PORT = 4466;

/** Its account is granted nothing: people log in with a token, and can do what that token can. */
export function webConsole({ host }: AddonSettings["console"]): BuiltinAddon {
  const httpGet = { path: "/", port: PORT };
  const container = {
    image: IMAGES.console,
    args: ["-in-cluster"],
    env: [{ name: "HOME", value: "/tmp" }],
    ports: [{ name: "http", containerPort: PORT, protocol: "TCP" }],
    resources: { requests: { cpu: "20m", memory: "64Mi" } },
    readinessProbe: { httpGet, periodSeconds: 5 },
    livenessProbe: { httpGet, timeoutSeconds: 5, failureThreshold: 8 },
  };
  const objects = [
    part("v1", "ServiceAccount", NAME),
    service(NAME, [{ name: "http", port: 80, targetPort: PORT, protocol: "TCP" }]),
    workload("Deployment", NAME, { container, volumes: { tmp: ["/tmp", { emptyDir: {} }] } }),
    ...(host ? [route(host)] : []),
  ];
  return {
    name: "console",
    namespace: "console",
    podSecurity: "restricted",
    after: ["ingress"],
    objects: () => objects,
  };
}

/** Over TLS only, since tokens pass through it. */
function route(host: string): KubeObject {
  const paths = [{ path: "/", pathType: "Prefix", backend: { service: { name: NAME, port: { name: "http" } } } }];
  const annotations = { "traefik.ingress.kubernetes.io/router.entrypoints": "websecure" };
  const spec = { tls: [{ hosts: [host] }], rules: [{ host, http: { paths } }] };
  return part("networking.k8s.io/v1", "Ingress", NAME, { spec }, { annotations });
}
