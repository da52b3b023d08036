import { durationMs } from "../../base/duration.ts";
import type { JsonObject } from "../../base/json.ts";
import { toYaml } from "../../base/yaml.ts";
import { CLOUD_ACCOUNTS, cloudOf } from "../../config/cloud.ts";
import type { AddonSettings, Cluster } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { ADDON_IMAGES } from "../../release/addons/catalogue.ts";
import type { AddonContext, BuiltinAddon } from "../addons/addon.ts";
import { account, grant, part, rule, tlsSecret, workload } from "../addons/parts.ts";
import { PORTS } from "../ports.ts";
import { ALERT_GROUPS } from "./alerts.ts";
import { expiryGroup } from "./expiry.ts";
import { nodeMetrics, PROXY_LEAVES, SCRAPER } from "./node-metrics.ts";
import { configured, NAMESPACE, OWN_VOLUMES, privateService } from "./objects.ts";
import { CONFIG, prometheusConfig, SECRETS } from "./scraping.ts";
import { hasStateMetrics, stateMetrics } from "./state-metrics.ts";

const NAME = "prometheus";
const DATA = "/prometheus";
/** What it may take, of a volume or of its node's disk, unless the file says. */
const USUAL_GIB = 5;

export function prometheus(given: AddonSettings["prometheus"], cluster: Cluster): BuiltinAddon {
  const hasDefaultClass = cluster.addons.storage?.default || cloudOf(cluster)?.diskDriver;
  const settings = { ...given, volume: given.volume ?? (hasDefaultClass ? `${USUAL_GIB}Gi` : undefined) };
  return {
    name: NAME,
    namespace: NAMESPACE,
    podSecurity: "privileged",
    after: ["storage", CLOUD_ACCOUNTS.diskDriver],
    leaves: () => PROXY_LEAVES,
    objects: (context) => [
      ...nodeMetrics(context),
      ...(hasStateMetrics(context) ? stateMetrics() : []),
      ...server(context, settings),
    ],
  };
}

function server(context: AddonContext, settings: AddonSettings["prometheus"]): KubeObject[] {
  const { credentials } = context;
  const scraper = credentials.leaf(SCRAPER.id);
  const data = {
    "prometheus.yaml": toYaml(prometheusConfig(context, settings)),
    "rules.yaml": toYaml({ groups: [expiryGroup(context), ...ALERT_GROUPS, ...settings.ruleGroups] }),
    "kubelet-ca.crt": credentials.authority("kubelet-serving").bundle,
    "serving-ca.crt": credentials.authority("service-serving").bundle,
  };
  const storage = settings.volume;
  const deployment = workload("Deployment", NAME, {
    container: container(settings),
    security: OWN_VOLUMES,
    volumes: {
      config: [CONFIG, { configMap: { name: NAME } }],
      secrets: [SECRETS, { secret: { secretName: NAME, defaultMode: 0o440 } }],
      data: [DATA, storage ? { persistentVolumeClaim: { claimName: NAME } } : { emptyDir: {} }],
    },
  });
  const claim = { spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage } } } };
  return [
    part("v1", "ServiceAccount", NAME),
    ...grant(`bootkeel:${NAME}`, account(NAMESPACE, NAME), [
      rule("", "nodes pods services endpoints", ["list", "watch"]),
      rule("discovery.k8s.io", "endpointslices", ["list", "watch"]),
      rule("", "nodes/metrics", ["get"]),
      { nonResourceURLs: ["/metrics"], verbs: ["get"] },
    ]),
    part("v1", "ConfigMap", NAME, { data }),
    tlsSecret(context, NAME, scraper),
    ...(storage ? [part("v1", "PersistentVolumeClaim", NAME, claim)] : []),
    // Two at once would fight over the data.
    configured(deployment, [data, scraper.cert], { strategy: { type: "Recreate" } }),
    ...privateService(NAME, PORTS.prometheus),
  ];
}

function container({ retention, volume }: AddonSettings["prometheus"]): JsonObject {
  const gibibytes = volume ? Number.parseInt(volume, 10) : USUAL_GIB;
  return {
    image: ADDON_IMAGES.prometheus.upstream,
    args: [
      `--config.file=${CONFIG}/prometheus.yaml`,
      `--web.listen-address=:${PORTS.prometheus}`,
      `--storage.tsdb.path=${DATA}`,
      `--storage.tsdb.retention.time=${durationMs(retention) / 1000}s`,
      // Compaction needs the rest.
      `--storage.tsdb.retention.size=${Math.floor(gibibytes * 1024 * 0.8)}MB`,
    ],
    ports: [{ name: "http", containerPort: PORTS.prometheus }],
    readinessProbe: { httpGet: { path: "/-/ready", port: "http" }, periodSeconds: 2, timeoutSeconds: 5 },
    livenessProbe: { httpGet: { path: "/-/healthy", port: "http" }, timeoutSeconds: 10, failureThreshold: 8 },
    resources: { requests: { cpu: "100m", memory: "400Mi" } },
  };
}
