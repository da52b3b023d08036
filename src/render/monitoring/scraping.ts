import { durationMs } from "../../base/duration.ts";
import type { JsonObject } from "../../base/json.ts";
import type { AddonSettings } from "../../config/cluster.ts";
import type { Role } from "../../config/scalars.ts";
import type { Context } from "../context.ts";
import { roleLabel } from "../node.ts";
import { PORTS } from "../ports.ts";
import { PROXY_NAME, type ProxiedJob } from "./node-metrics.ts";
import { NAMESPACE } from "./objects.ts";
import { hasStateMetrics, STATE_METRICS } from "./state-metrics.ts";

export const CONFIG = "/etc/prometheus/config";
export const SECRETS = "/etc/prometheus/secrets";
const ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOKEN = { authorization: { credentials_file: `${ACCOUNT}/token` } };
const POD = "__meta_kubernetes_pod";

export function prometheusConfig(context: Context, settings: AddonSettings["prometheus"]): JsonObject {
  const seconds = durationMs(settings.interval) / 1000;
  const alertmanagers = settings.alertmanagers.map((address) => {
    const { protocol, host, pathname } = new URL(address);
    return { scheme: protocol.slice(0, -1), path_prefix: pathname, static_configs: [{ targets: [host] }] };
  });
  return {
    global: {
      scrape_interval: `${seconds}s`,
      scrape_timeout: `${Math.min(seconds, 20)}s`,
      evaluation_interval: `${seconds}s`,
      external_labels: { cluster: context.cluster.name },
    },
    rule_files: [`${CONFIG}/rules.yaml`],
    alerting: { alertmanagers },
    scrape_configs: [...machineJobs(context), ...podJobs(context), ...settings.scrapeConfigs],
  };
}

function keep(label: string, regex: string): JsonObject {
  return { source_labels: [label], regex, action: "keep" };
}

function copy(from: string, to: string): JsonObject {
  return { source_labels: [from], target_label: to };
}

/** Found through Nodes, which outlast their machines: one that is off is a target that is down, and not one less. */
function onNodes(name: string, port: number, role: Role | undefined, fields: JsonObject): JsonObject {
  const hasRole = role && `__meta_kubernetes_node_labelpresent_${roleLabel(role).replace(/\W/g, "_")}`;
  return {
    job_name: name,
    scheme: "https",
    kubernetes_sd_configs: [{ role: "node" }],
    relabel_configs: [
      ...(hasRole ? [keep(hasRole, "true")] : []),
      { ...copy("__address__", "__address__"), regex: "(.+):\\d+", replacement: `\${1}:${port}` },
      copy("__meta_kubernetes_node_name", "node"),
    ],
    ...fields,
  };
}

function machineJobs({ cluster, etcdMachines }: Context): JsonObject[] {
  const kubelets = { ...TOKEN, tls_config: { ca_file: `${CONFIG}/kubelet-ca.crt` } };
  const proxied = (job: ProxiedJob, role?: Role, fields: JsonObject = {}): JsonObject =>
    onNodes(job, PORTS.metricsProxy, role, {
      metrics_path: `/${job}/metrics`,
      tls_config: {
        server_name: PROXY_NAME,
        ca_file: `${CONFIG}/serving-ca.crt`,
        cert_file: `${SECRETS}/tls.crt`,
        key_file: `${SECRETS}/tls.key`,
      },
      ...fields,
    });
  // Most of the API server's series, and nothing here reads them.
  const bulky = "(apiserver_(request_(sli_duration|body_size)|response_sizes|watch_.+)|etcd_request_duration).*_bucket";
  return [
    onNodes("apiserver", PORTS.api, "control-plane", {
      ...TOKEN,
      tls_config: { ca_file: `${ACCOUNT}/ca.crt` },
      metric_relabel_configs: [{ source_labels: ["__name__"], regex: bulky, action: "drop" }],
    }),
    proxied("controller-manager", "control-plane", TOKEN),
    proxied("scheduler", "control-plane", TOKEN),
    ...(etcdMachines[0] ? [proxied("etcd", etcdMachines[0].role)] : []),
    ...(cluster.network.kubeProxyReplacement ? [] : [proxied("kube-proxy")]),
    proxied("node"),
    onNodes("kubelet", PORTS.kubelet, undefined, kubelets),
    onNodes("cadvisor", PORTS.kubelet, undefined, { ...kubelets, metrics_path: "/metrics/cadvisor" }),
  ];
}

function podJobs(context: Context): JsonObject[] {
  const running = keep(`${POD}_phase`, "Running");
  const named = [copy("__meta_kubernetes_namespace", "namespace"), copy(`${POD}_name`, "pod")];
  const annotation = `${POD}_annotation_prometheus_io`;
  const atPort = (regex: string, replacement: string): JsonObject => ({
    source_labels: [`${POD}_ip`, `${annotation}_port`],
    regex,
    replacement,
    target_label: "__address__",
  });
  const stateMetrics = `${STATE_METRICS.name}.${NAMESPACE}.svc:${STATE_METRICS.port}`;
  return [
    { job_name: "prometheus", static_configs: [{ targets: [`localhost:${PORTS.prometheus}`] }] },
    ...(hasStateMetrics(context)
      ? [{ job_name: STATE_METRICS.name, static_configs: [{ targets: [stateMetrics] }] }]
      : []),
    {
      job_name: "coredns",
      kubernetes_sd_configs: [
        {
          role: "pod",
          namespaces: { names: ["kube-system"] },
          selectors: [{ role: "pod", label: "k8s-app=kube-dns" }],
        },
      ],
      relabel_configs: [running, keep(`${POD}_container_port_name`, "metrics"), ...named],
    },
    {
      job_name: "pods",
      kubernetes_sd_configs: [{ role: "pod" }],
      relabel_configs: [
        running,
        keep(`${annotation}_scrape`, "true"),
        keep(`${annotation}_port`, "\\d+"),
        atPort("([\\d.]+);(\\d+)", "$1:$2"),
        atPort("(.+:.*);(\\d+)", "[$1]:$2"),
        { ...copy(`${annotation}_path`, "__metrics_path__"), regex: "(/.*)" },
        ...named,
      ],
    },
  ];
}
