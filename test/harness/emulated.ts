import type { JsonObject } from "../../src/base/json.ts";

const SELDOM = { periodSeconds: 10 };
const LONG_LEASE = {
  "leader-elect-lease-duration": "10m",
  "leader-elect-renew-deadline": "5m",
  "leader-elect-retry-period": "20s",
};

/** A restart makes a slow component slower still. */
const NEVER_KILLED = { periodSeconds: 30, failureThreshold: 100 };
const SLOW_ETCD = { "etcd-healthcheck-timeout": "14s", "etcd-readycheck-timeout": "14s" };

function seldomProbed(name: string): JsonObject {
  const container = { name, startupProbe: SELDOM, readinessProbe: SELDOM, livenessProbe: NEVER_KILLED };
  return { patches: [{ spec: { containers: [container] } }] };
}

/** Parts of a cluster file for a controller with no KVM, where a probe each second takes much of the processor. */
export const EMULATED: JsonObject = {
  rollout: { patience: "5m" },
  components: {
    etcd: seldomProbed("etcd"),
    apiServer: { ...seldomProbed("kube-apiserver"), flags: SLOW_ETCD },
    controllerManager: { ...seldomProbed("kube-controller-manager"), flags: LONG_LEASE },
    scheduler: { ...seldomProbed("kube-scheduler"), flags: LONG_LEASE },
  },
};

/** A script that shows why a machine's cluster failed. It holds no quote. */
export const LAST_LOGS = "{ journalctl --no-pager -n 150; tail -n 15 /var/log/pods/*/*/*.log; } | cut -c -400";
