import type { JsonObject } from "../../base/json.ts";

function alertOf(severity: string): (name: string, lasting: string, expr: string, summary: string) => JsonObject {
  return (name, lasting, expr, summary) => ({
    alert: name,
    expr,
    for: lasting,
    labels: { severity },
    annotations: { summary },
  });
}

const [critical, warning] = [alertOf("critical"), alertOf("warning")];

const NODE = "{{ $labels.node }}";
const MEMBERS = 'count(up{job="etcd"})';
const MEMBERS_UP = 'sum(up{job="etcd"})';
const QUORUM = `floor(${MEMBERS} / 2) + 1`;
const WRITABLE = '(node_filesystem_readonly{job="node"} == 0)';
const FREE_SHARE = "node_filesystem_avail_bytes / node_filesystem_size_bytes";
const DISK = `{{ $labels.mountpoint }} on ${NODE}`;
const LEFT = "bootkeel_certificate_expiry_timestamp_seconds - time()";
const CONTROL_PLANE_JOBS = "controller-manager|scheduler|kube-proxy|coredns|kube-state-metrics|node";

/** Each has a case in test/soak/monitoring-rules.test.ts. */
const ALERTS = {
  "control-plane": [
    critical("ControllerDown", "1m", 'up{job="apiserver"} == 0', `The API server on ${NODE} does not answer.`),
    critical(
      "ApiErrors",
      "5m",
      'sum by (node) (rate(apiserver_request_total{code=~"5.."}[5m])) / sum by (node) (rate(apiserver_request_total[5m])) > 0.05',
      `The API server on ${NODE} fails more than 5% of its requests.`,
    ),
    warning(
      "ComponentDown",
      "5m",
      `up{job=~"${CONTROL_PLANE_JOBS}"} == 0 unless on (node) up{job="kubelet"} == 0`,
      "{{ $labels.job }} at {{ $labels.instance }} does not answer.",
    ),
  ],
  etcd: [
    warning("EtcdMemberDown", "1m", 'up{job="etcd"} == 0', `etcd on ${NODE} does not answer.`),
    critical(
      "EtcdQuorumAtRisk",
      "1m",
      `${MEMBERS_UP} == ${QUORUM} and ${MEMBERS_UP} < ${MEMBERS}`,
      "etcd loses its quorum if one more member fails.",
    ),
    critical("EtcdQuorumLost", "1m", `${MEMBERS_UP} < ${QUORUM}`, "Too few etcd members answer for a quorum."),
    critical("EtcdNoLeader", "1m", "etcd_server_has_leader == 0", `etcd on ${NODE} has no leader.`),
    critical(
      "EtcdAlmostFull",
      "5m",
      "etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes > 0.8",
      `etcd on ${NODE} has used over 80% of its quota, at which it stops taking writes.`,
    ),
    warning(
      "EtcdSlowDisk",
      "10m",
      "histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket[5m])) > 0.25",
      `etcd on ${NODE} waits over 250 ms for its disk.`,
    ),
  ],
  certificates: [
    critical(
      "CertificatesExpireSoon",
      "0s",
      // `apply` renews with a third of the lifetime left, so it always has something to do by then.
      `${LEFT} < clamp_max(bootkeel_certificate_lifetime_seconds / 4, 30 * 86400)`,
      "{{ $labels.certificate }} ends soon. Run bootkeel {{ $labels.command }}.",
    ),
    warning(
      "KubeletCertificateNotRenewed",
      "15m",
      "increase(kubelet_certificate_manager_client_expiration_renew_errors[30m]) > 0 or increase(kubelet_server_expiration_renew_errors[30m]) > 0",
      `The kubelet on ${NODE} fails to renew a certificate.`,
    ),
  ],
  nodes: [
    critical("NodeDown", "3m", 'up{job="kubelet"} == 0', `The kubelet on ${NODE} does not answer.`),
    warning(
      "NodeNotReady",
      "5m",
      'kube_node_status_condition{condition="Ready",status="true"} == 0',
      `${NODE} is not Ready.`,
    ),
    warning(
      "NodeMemoryLow",
      "10m",
      "node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes < 0.05",
      `${NODE} has less than 5% of its memory left.`,
    ),
    warning(
      "PodCrashLooping",
      "15m",
      'max_over_time(kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}[5m]) == 1',
      "{{ $labels.namespace }}/{{ $labels.pod }} keeps crashing.",
    ),
  ],
  disks: [
    // The kubelet starts to evict pods at 10%.
    critical("DiskAlmostFull", "5m", `${FREE_SHARE} < 0.12 and ${WRITABLE}`, `${DISK} has less than 12% free.`),
    warning(
      "DiskFillingUp",
      "30m",
      `predict_linear(node_filesystem_avail_bytes[6h], 86400) < 0 and ${FREE_SHARE} < 0.4 and ${WRITABLE}`,
      `${DISK} will be full within a day.`,
    ),
    critical(
      "DiskOutOfInodes",
      "5m",
      `node_filesystem_files_free / node_filesystem_files < 0.08 and ${WRITABLE}`,
      `${DISK} has less than 8% of its inodes free.`,
    ),
    warning(
      "VolumeAlmostFull",
      "5m",
      "kubelet_volume_stats_available_bytes / kubelet_volume_stats_capacity_bytes < 0.1",
      "The claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has less than 10% free.",
    ),
  ],
};

export const ALERT_GROUPS: readonly JsonObject[] = Object.entries(ALERTS).map(([name, rules]) => ({ name, rules }));
