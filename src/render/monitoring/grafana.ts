import { BadInput } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { toYaml } from "../../base/yaml.ts";
import type { AddonSettings } from "../../config/cluster.ts";
import { IMAGES } from "../../config/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { AddonContext, BuiltinAddon } from "../addons/addon.ts";
import { RESTARTS_ANNOTATION } from "../addons/names.ts";
import { part, workload } from "../addons/parts.ts";
import { toJson } from "../components/component.ts";
import { variables } from "../pod.ts";
import { PORTS } from "../ports.ts";
import { DATA_SOURCE, dashboardFiles } from "./dashboards.ts";
import { configured, NAMESPACE, privateService } from "./objects.ts";

const NAME = "grafana";
const PORT = 3000;
/** The image's own. */
const USER = 472;
const DASHBOARDS = "/etc/grafana/dashboards";

export function grafana(settings: AddonSettings["grafana"]): BuiltinAddon {
  return {
    name: NAME,
    namespace: NAMESPACE,
    after: ["prometheus"],
    objects: (context) => objectsOf(context, settings),
  };
}

function objectsOf(context: AddonContext, { adminPassword, wait }: AddonSettings["grafana"]): KubeObject[] {
  if (context.release.origin === "packages" && wait) {
    throw new BadInput("addon.no-package", "addons.grafana has no image in the source `packages`", {
      fix: `Use the source \`upstream\`. If the nodes can pull ${IMAGES.grafana}, set addons.grafana.wait: false instead.`,
    });
  }
  const source = { ...DATA_SOURCE, name: "Prometheus", access: "proxy", isDefault: true };
  const provisioning = {
    "datasources.yaml": toYaml({
      apiVersion: 1,
      datasources: [{ ...source, url: `http://prometheus.${NAMESPACE}.svc:${PORTS.prometheus}` }],
    }),
    "dashboards.yaml": toYaml({ apiVersion: 1, providers: [{ name: "bootkeel", options: { path: DASHBOARDS } }] }),
  };
  const dashboards = Object.fromEntries(Object.entries(dashboardFiles()).map(([name, json]) => [name, toJson(json)]));
  const password = adminPassword && context.conceal(context.values.secret(adminPassword));
  const restartsGrafana = { annotations: { [RESTARTS_ANNOTATION]: NAME } };
  const deployment = workload("Deployment", NAME, {
    container: container(password !== undefined),
    pod: { automountServiceAccountToken: false },
    security: { runAsUser: USER, runAsGroup: USER, fsGroup: USER },
    volumes: {
      "provision-datasources": provisioned("datasources"),
      "provision-dashboards": provisioned("dashboards"),
      dashboards: [DASHBOARDS, { configMap: { name: `${NAME}-dashboards` } }],
      data: ["/var/lib/grafana", { emptyDir: {} }],
      tmp: ["/tmp", { emptyDir: {} }],
    },
  });
  return [
    part("v1", "ConfigMap", NAME, { data: provisioning }),
    part("v1", "ConfigMap", `${NAME}-dashboards`, { data: dashboards }),
    ...(password ? [part("v1", "Secret", NAME, { stringData: { password } }, restartsGrafana)] : []),
    part("v1", "ServiceAccount", NAME),
    // The password's digest stays out of the pods, where guesses could be checked against it.
    configured(deployment, provisioning),
    ...privateService(NAME, PORT),
  ];
}

function provisioned(what: string): [string, JsonObject] {
  const items = [{ key: `${what}.yaml`, path: `${what}.yaml` }];
  return [`/etc/grafana/provisioning/${what}`, { configMap: { name: NAME, items } }];
}

function container(hasAdmin: boolean): JsonObject {
  const access = hasAdmin
    ? [{ name: "GF_SECURITY_ADMIN_PASSWORD", valueFrom: { secretKeyRef: { name: NAME, key: "password" } } }]
    : variables({
        GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true",
        GF_AUTH_DISABLE_LOGIN_FORM: "true",
        GF_AUTH_ANONYMOUS_ENABLED: "true",
      });
  const quiet = variables({
    GF_PLUGINS_PREINSTALL_DISABLED: "true",
    GF_ANALYTICS_REPORTING_ENABLED: "false",
    GF_ANALYTICS_CHECK_FOR_UPDATES: "false",
    GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false",
    GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: `${DASHBOARDS}/bootkeel-cluster.json`,
  });
  return {
    image: IMAGES.grafana,
    env: [...access, ...quiet],
    ports: [{ name: "http", containerPort: PORT }],
    readinessProbe: { httpGet: { path: "/api/health", port: "http" }, periodSeconds: 5 },
    resources: { requests: { cpu: "50m", memory: "200Mi" } },
  };
}
