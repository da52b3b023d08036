import type { JsonObject } from "../../base/json.ts";

export const DATA_SOURCE = { type: "prometheus", uid: "prometheus" } as const;

/** `unit` is Grafana's name for it. `label` names each line, and defaults to the one that the query groups by. */
type Panel = readonly [title: string, unit: string, query: string, label?: string];

const rate = (series: string, by: string): string => `sum by (${by}) (rate(${series}[5m]))`;
const p99 = (buckets: string, by: string): string => `histogram_quantile(0.99, ${rate(buckets, `le, ${by}`)})`;
const CONTAINERS = '{job="cadvisor",container!=""}';
const UPLINKS = '{device!~"lo|bootkeel.*|cni0|flannel.*|cilium_.*|vxlan.*"}';

export const DASHBOARDS: Readonly<Record<string, readonly Panel[]>> = {
  Cluster: [
    ["Nodes that answer", "none", 'sum(up{job="kubelet"})'],
    ["Controllers that answer", "none", 'sum(up{job="apiserver"})'],
    ["Alerts firing", "none", 'count(ALERTS{alertstate="firing"}) or vector(0)'],
    ["Until a certificate ends", "dtdurations", "min(bootkeel_certificate_expiry_timestamp_seconds) - time()"],
    ["Targets that answer", "percentunit", "avg by (job) (up)"],
    ["Running pods", "none", "kubelet_running_pods", "node"],
    ["Alerts", "none", 'count by (alertname) (ALERTS{alertstate="firing"})'],
    ["DNS answers", "reqps", rate("coredns_dns_responses_total", "rcode")],
  ],
  "Control plane": [
    ["API requests", "reqps", rate("apiserver_request_total", "code")],
    ["API requests by server", "reqps", rate("apiserver_request_total", "node")],
    [
      "API latency, 99th percentile",
      "s",
      p99('apiserver_request_duration_seconds_bucket{verb!~"WATCH|CONNECT"}', "verb"),
    ],
    ["Requests in flight", "none", "sum by (node) (apiserver_current_inflight_requests)"],
    ["Longest controller queues", "none", 'topk(10, sum by (name) (workqueue_depth{job="controller-manager"}))'],
    ["Pods waiting for the scheduler", "none", "sum by (queue) (scheduler_pending_pods)"],
  ],
  etcd: [
    ["Members with a leader", "none", "sum(etcd_server_has_leader)"],
    ["Elections in the last hour", "none", "max(increase(etcd_server_leader_changes_seen_total[1h]))"],
    [
      "Share of the quota in use",
      "percentunit",
      "max(etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes)",
    ],
    ["Proposals waiting", "none", "sum(etcd_server_proposals_pending)"],
    ["Database size", "bytes", "etcd_mvcc_db_total_size_in_bytes", "node"],
    ["Log sync, 99th percentile", "s", p99("etcd_disk_wal_fsync_duration_seconds_bucket", "node")],
    ["Commit, 99th percentile", "s", p99("etcd_disk_backend_commit_duration_seconds_bucket", "node")],
    ["Round trip to peers, 99th percentile", "s", p99("etcd_network_peer_round_trip_time_seconds_bucket", "node")],
  ],
  Nodes: [
    ["CPU in use", "percentunit", '1 - avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[5m]))'],
    ["Memory in use", "percentunit", "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes", "node"],
    [
      "Fullest disk",
      "percentunit",
      "max by (node) (1 - node_filesystem_avail_bytes / node_filesystem_size_bytes and node_filesystem_readonly == 0)",
    ],
    ["Busiest disk", "percentunit", "max by (node) (rate(node_disk_io_time_seconds_total[5m]))"],
    ["Received", "Bps", rate(`node_network_receive_bytes_total${UPLINKS}`, "node")],
    ["Sent", "Bps", rate(`node_network_transmit_bytes_total${UPLINKS}`, "node")],
  ],
  Workloads: [
    ["Cores in use", "none", rate(`container_cpu_usage_seconds_total${CONTAINERS}`, "namespace")],
    ["Memory in use", "bytes", `sum by (namespace) (container_memory_working_set_bytes${CONTAINERS})`],
    ["Pods by phase", "none", "sum by (phase) (kube_pod_status_phase)"],
    [
      "Restarts in the last hour",
      "none",
      "sum by (namespace) (increase(kube_pod_container_status_restarts_total[1h]))",
    ],
    ["Replicas missing", "none", "sum by (namespace) (kube_deployment_status_replicas_unavailable)"],
    [
      "Fullest volume",
      "percentunit",
      "max by (namespace) (kubelet_volume_stats_used_bytes / kubelet_volume_stats_capacity_bytes)",
    ],
  ],
};

/** Grafana's dashboards, by file name. Figures go four to a row, and graphs two to a row below them. */
export function dashboardFiles(): Record<string, JsonObject> {
  const files = Object.entries(DASHBOARDS).map(([title, panels]) => {
    const uid = `bootkeel-${title.toLowerCase().replaceAll(" ", "-")}`;
    const figures = panels.filter((panel) => labelOf(panel) === undefined);
    const graphs = panels.filter((panel) => !figures.includes(panel));
    const placed = [
      ...figures.map((panel, n) => panelOf(panel, { x: 6 * (n % 4), y: 4 * Math.floor(n / 4), w: 6, h: 4 })),
      ...graphs.map((panel, n) =>
        panelOf(panel, { x: 12 * (n % 2), y: 4 * Math.ceil(figures.length / 4) + 8 * Math.floor(n / 2), w: 12, h: 8 }),
      ),
    ];
    const dashboard = {
      uid,
      title,
      tags: ["bootkeel"],
      schemaVersion: 39,
      refresh: "1m",
      time: { from: "now-3h", to: "now" },
      panels: placed.map((panel, index) => ({ id: index + 1, ...panel })),
    };
    return [`${uid}.json`, dashboard];
  });
  return Object.fromEntries(files);
}

/** A panel with no label is one figure. */
function labelOf([, , query, label]: Panel): string | undefined {
  return label ?? / by \((?:le, )?(\w+)\)/.exec(query)?.[1];
}

function panelOf(panel: Panel, gridPos: JsonObject): JsonObject {
  const [[title, unit, expr], label] = [panel, labelOf(panel)];
  return {
    type: label ? "timeseries" : "stat",
    title,
    gridPos,
    datasource: DATA_SOURCE,
    fieldConfig: { defaults: { unit, ...(!label && { color: { mode: "fixed", fixedColor: "text" } }) }, overrides: [] },
    targets: [{ refId: "A", expr, ...(label && { legendFormat: `{{${label}}}` }) }],
  };
}
