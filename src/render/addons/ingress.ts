import type { JsonObject } from "../../base/json.ts";
import { toYaml } from "../../base/yaml.ts";
import { cloudOf } from "../../config/cloud.ts";
import type { AddonSettings, Cluster } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { canonicalAddress } from "../../net/address.ts";
import { ADDON_IMAGES } from "../../release/addons/catalogue.ts";
import { serverLeaf } from "../components/component.ts";
import type { AddonContext, BuiltinAddon } from "./addon.ts";
import { roleLeaves, roleUser } from "./agent-roles.ts";
import { INGRESS } from "./names.ts";
import { account, grant, labelsFor, localGrant, part, publishedCa, READ, rule, tlsSecret, workload } from "./parts.ts";

const { name: NAME, namespace: NAMESPACE } = INGRESS;
const LEAF = "ingress";
const CERTIFICATE = "default-certificate";
const MOUNT = "/etc/traefik/default";
const PORTS = { web: 80, websecure: 443 };
const NODE_PORTS_FROM = 30000;
const PING_PORT = 8080;
/** Kubernetes takes an empty list of source ranges for everyone. */
const NOBODY = ["255.255.255.255/32"];
const NETWORKING = "networking.k8s.io";
const GATEWAY = "gateway.networking.k8s.io";
/** The version that this Traefik is built against. */
const GATEWAY_CRDS = "https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.5.1/standard-install.yaml";

type Exposure = Exclude<AddonSettings["ingress"]["expose"], "auto">;

export function ingress(settings: AddonSettings["ingress"], cluster: Cluster): BuiltinAddon {
  const { domain = `apps.${cluster.name}.internal`, certificate, address, expose, gatewayAPI } = settings;
  const cloud = cloudOf(cluster);
  // The platform's own balancer leads to host ports, and one that a Service makes faces the internet.
  const balanced = cluster.addons.loadBalancer || (cloud?.controllerManager && !cloud.ingress && !cloud.private);
  const usual = balanced ? "loadBalancer" : "hostPort";
  const clients = cloud && (cloud.allow.ingress ?? (cloud.private ? [cloud.network.cidr] : undefined));
  const exposure = expose === "auto" ? usual : expose;
  const servesGateways = ({ release }: AddonContext): boolean =>
    gatewayAPI === "auto" ? release.origin === "upstream" : gatewayAPI;
  const leaf = serverLeaf(LEAF, "ingress", NAME, [domain, `*.${domain}`]);
  return {
    name: "ingress",
    namespace: NAMESPACE,
    podSecurity: exposure === "hostPort" ? "privileged" : "restricted",
    leaves: (machines) => [...(certificate ? [] : [leaf]), ...roleLeaves("ingress")(machines)],
    manifests: (context) => (servesGateways(context) ? [{ url: GATEWAY_CRDS }] : []),
    objects: (context, crds) => [
      ...crds,
      part("v1", "ServiceAccount", NAME),
      ...grant("bootkeel:traefik", account(NAMESPACE, NAME), rules(servesGateways(context))),
      ...agentRights(),
      ...defaultCertificate(context, settings, exposure),
      part(
        "networking.k8s.io/v1",
        "IngressClass",
        NAME,
        { spec: { controller: "traefik.io/ingress-controller" } },
        { annotations: { "ingressclass.kubernetes.io/is-default-class": "true" } },
      ),
      service(exposure, clients),
      ...(exposure === "loadBalancer" || address ? [] : [nodesService()]),
      daemonSet(exposure, servesGateways(context), address),
      ...(servesGateways(context) ? gateway() : []),
    ],
  };
}

/** Traefik watches the folder, and so takes up a renewed certificate with no restart. */
function defaultCertificate(
  context: AddonContext,
  { certificate }: AddonSettings["ingress"],
  exposure: Exposure,
): KubeObject[] {
  const { credentials, values } = context;
  const pair = certificate
    ? { cert: values.certificates(certificate.cert), key: values.secret(certificate.key) }
    : credentials.leaf(LEAF);
  const files = { certFile: `${MOUNT}/tls.crt`, keyFile: `${MOUNT}/tls.key` };
  const port = exposure === "nodePort" && { port: String(NODE_PORTS_FROM + PORTS.websecure) };
  const store = toYaml({
    tls: { stores: { default: { defaultCertificate: files } } },
    http: { middlewares: { [INGRESS.redirect]: { redirectScheme: { scheme: "https", permanent: true, ...port } } } },
  });
  return [
    tlsSecret(context, CERTIFICATE, pair, { "store.yaml": store }),
    ...(certificate ? [] : [publishedCa("ingress-ca", credentials.authority("ingress").bundle)]),
  ];
}

function rules(gateways: boolean): JsonObject[] {
  const routed = ["gatewayclasses", "gateways", "httproutes", "grpcroutes", "tlsroutes", "backendtlspolicies"];
  return [
    rule("", "services secrets nodes", READ),
    rule("discovery.k8s.io", "endpointslices", READ),
    rule(NETWORKING, "ingresses ingressclasses", READ),
    rule(NETWORKING, "ingresses/status", ["update"]),
    ...(gateways
      ? [
          rule("", "namespaces configmaps", READ),
          rule(GATEWAY, [...routed, "referencegrants"].join(" "), READ),
          rule(GATEWAY, routed.map((name) => `${name}/status`).join(" "), ["update"]),
        ]
      : []),
  ];
}

/** For the agents' role that redirects hosts and lists the nodes. */
function agentRights(): KubeObject[] {
  const [name, user] = ["bootkeel:ingress", roleUser("ingress")];
  return [
    ...grant(name, user, [rule(NETWORKING, "ingresses", READ)]),
    ...localGrant(name, NAMESPACE, user, [
      rule(NETWORKING, "ingresses", ["create", "patch", "delete"], [INGRESS.redirect]),
      rule("", "pods services", READ),
      rule("", "services/status", ["patch"], [INGRESS.nodesService]),
    ]),
  ];
}

/** Traefik takes several addresses only from a LoadBalancer Service. The class keeps every real balancer away from it. */
function nodesService(): KubeObject {
  const spec = {
    type: "LoadBalancer",
    loadBalancerClass: "bootkeel.io/nodes",
    allocateLoadBalancerNodePorts: false,
    selector: labelsFor(NAME),
    ports: Object.entries(PORTS).map(([name, port]) => ({ name, port, protocol: "TCP" })),
  };
  return part("v1", "Service", INGRESS.nodesService, { spec });
}

/** Where Traefik finds the address that it writes into each Ingress and Gateway. */
function addressFlags(exposure: Exposure, gateways: boolean, address: string | undefined): Record<string, string> {
  const ingress = "providers.kubernetesingress.ingressendpoint";
  const gateway = "providers.kubernetesgateway.statusaddress";
  if (address) {
    const kind = canonicalAddress(address) ? "ip" : "hostname";
    return { [`${ingress}.${kind}`]: address, ...(gateways && { [`${gateway}.${kind}`]: address }) };
  }
  const name = exposure === "loadBalancer" ? NAME : INGRESS.nodesService;
  return {
    [`${ingress}.publishedservice`]: `${NAMESPACE}/${name}`,
    ...(gateways && { [`${gateway}.service.name`]: name, [`${gateway}.service.namespace`]: NAMESPACE }),
  };
}

function service(exposure: Exposure, clients: readonly string[] | undefined): KubeObject {
  const ports = Object.entries(PORTS).map(([name, port]) => ({
    name,
    port,
    protocol: "TCP",
    ...(exposure === "nodePort" && { nodePort: NODE_PORTS_FROM + port }),
  }));
  const type = { hostPort: "ClusterIP", nodePort: "NodePort", loadBalancer: "LoadBalancer" }[exposure];
  // Local keeps clients' addresses, and a balancer learns which nodes have a pod.
  const policy = exposure === "loadBalancer" && {
    externalTrafficPolicy: "Local",
    ...(clients && { loadBalancerSourceRanges: clients.length > 0 ? clients : NOBODY }),
  };
  return part("v1", "Service", NAME, { spec: { type, selector: labelsFor(NAME), ports, ...policy } });
}

function daemonSet(exposure: Exposure, gateways: boolean, address: string | undefined): KubeObject {
  const flags = {
    "global.checknewversion": false,
    "global.sendanonymoususage": false,
    "entrypoints.web.address": `:${PORTS.web}`,
    "entrypoints.websecure.address": `:${PORTS.websecure}`,
    "entrypoints.websecure.http.tls": true,
    "entrypoints.traefik.address": `:${PING_PORT}`,
    // Else every Ingress would be served on the ping port too.
    "entrypoints.web.asdefault": true,
    "entrypoints.websecure.asdefault": true,
    ping: true,
    "providers.file.directory": MOUNT,
    "providers.kubernetesingress": true,
    ...(gateways && { "providers.kubernetesgateway": true }),
    ...addressFlags(exposure, gateways, address),
  };
  const httpGet = { path: "/ping", port: PING_PORT };
  const container = {
    image: ADDON_IMAGES.traefik.upstream,
    command: ["/usr/local/bin/traefik"],
    args: Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    ports: Object.entries(PORTS).map(([name, port]) => ({
      name,
      containerPort: port,
      protocol: "TCP",
      ...(exposure === "hostPort" && { hostPort: port }),
    })),
    resources: { requests: { cpu: "50m", memory: "64Mi" } },
    readinessProbe: { httpGet, periodSeconds: 2, timeoutSeconds: 5 },
    livenessProbe: { httpGet, timeoutSeconds: 5, failureThreshold: 8 },
  };
  return workload("DaemonSet", NAME, {
    container,
    pod: { priorityClassName: "system-cluster-critical" },
    volumes: { default: [MOUNT, { secret: { secretName: CERTIFICATE } }] },
    // A Gateway's listeners must have the ports that Traefik itself listens on.
    security: { sysctls: [{ name: "net.ipv4.ip_unprivileged_port_start", value: "0" }] },
  });
}

/** A Gateway that routes of every namespace may attach to. */
function gateway(): KubeObject[] {
  const allowedRoutes = { namespaces: { from: "All" } };
  const tls = { mode: "Terminate", certificateRefs: [{ name: CERTIFICATE }] };
  const listeners = [
    { name: "web", port: PORTS.web, protocol: "HTTP", allowedRoutes },
    { name: "websecure", port: PORTS.websecure, protocol: "HTTPS", allowedRoutes, tls },
  ];
  return [
    part(`${GATEWAY}/v1`, "GatewayClass", NAME, { spec: { controllerName: "traefik.io/gateway-controller" } }),
    part(`${GATEWAY}/v1`, "Gateway", NAME, { spec: { gatewayClassName: NAME, listeners } }),
  ];
}
