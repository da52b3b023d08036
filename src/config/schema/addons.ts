import * as z from "zod";
import { tryParseSpan } from "../../net/span.ts";
import { addonOptions, builtin, orFalse } from "./addon-parts.ts";
import { dnsName, readHost, url } from "./addresses.ts";
import { dictionary, freeForm, list, mapping, words } from "./collections.ts";
import { certificates, duration, localPath, machinePath, secret, simpleName, withoutLogin } from "./common.ts";
import { choice, form, line, UNQUOTED, yesOrNo } from "./scalars.ts";

const chart = mapping({
  name: localPath.describe("Its name in `repo`, or without one, the path of its folder or archive."),
  repo: url("https", "oci", "http").optional().describe("The chart repository or OCI registry."),
  version: form("one version", "Write it in full, such as 1.2.3.", /^v?\d+\.\d+\.\d+[\w.+-]*$/)
    .meta(UNQUOTED)
    .optional()
    .describe("The chart's version, which `repo` needs. Its digest is pinned in the lock file."),
});

const custom = mapping({
  namespace: simpleName.optional().describe("It is made, and given to the objects that name none."),
  podSecurity: choice(["privileged", "baseline", "restricted"])
    .optional()
    .describe("The Pod Security level of its namespace."),
  after: words(line).optional().describe("The addons that must be ready first."),
  manifests: words(localPath).optional().describe("Files, folders and URLs of YAML or JSON objects."),
  objects: list(freeForm).optional().describe("Objects written in place."),
  chart: chart.optional().describe("A Helm chart. It needs `helm` on this computer."),
  valuesFiles: words(localPath).optional().describe("Files of values for the chart."),
  values: freeForm.optional().describe("Values for the chart, over those of `valuesFiles`."),
  secretValues: secret.optional().describe("YAML of further values, which plans do not show."),
  images: words(line).optional().describe("Images for a bundle that no pod of the addon names."),
  ...addonOptions,
});

const ingress = builtin({
  domain: dnsName
    .optional()
    .describe("The default certificate is for this name and those directly under it. Default: `apps.NAME.internal`."),
  certificate: mapping({
    cert: certificates.describe("PEM: the certificate and its chain."),
    key: secret.describe("PEM: its key."),
  })
    .optional()
    .describe("Your own default certificate, in place of one from the ingress CA."),
  address: form("a DNS name or an IP address", "Write it with no scheme or port.", readHost)
    .optional()
    .describe("What Ingresses and Gateways give as their address. Left out, the balancer's or the nodes'."),
  expose: choice(["auto", "hostPort", "nodePort", "loadBalancer"])
    .prefault("auto")
    .describe(
      "How it is reached. `auto`: ports 80 and 443 of each node, or a balancer of its own with `loadBalancer`, " +
        "and on a public cloud that has `ingress: false` and its controller manager on.",
    ),
  gatewayAPI: z
    .union([yesOrNo, choice(["auto"])])
    .prefault("auto")
    .describe("Whether to download the Gateway API's CRDs and serve it. `auto`: where the source is `upstream`."),
});

const prometheus = builtin({
  interval: duration.prefault("30s").describe("How often targets are scraped and rules are evaluated."),
  retention: duration.prefault("15d").describe("How long samples are kept, as far as there is room."),
  volume: orFalse(form("a size in Gi", "Write a whole number of gibibytes, such as 20Gi.", /^[1-9]\d{0,5}Gi$/))
    .optional()
    .describe(
      "The size of a claim for its data, from the default storage class. Default: 5Gi where the file sets up such a class. With `false`, a restart loses the data.",
    ),
  alertmanagers: words(withoutLogin(url("http", "https")))
    .prefault([])
    .describe("The URLs of Alertmanagers to send alerts to."),
  scrapeConfigs: list(freeForm).prefault([]).describe("More entries for Prometheus's `scrape_configs`."),
  ruleGroups: list(freeForm).prefault([]).describe("More groups of alerting and recording rules."),
}).describe("Prometheus, with node exporter, kube-state-metrics, the control plane's metrics and alert rules.");

const grafana = builtin({
  adminPassword: secret.optional().describe("The password of `admin`. Without it, nobody logs in and anyone may look."),
}).describe("Grafana, with dashboards for the cluster. It needs `prometheus`.");

const span = form(
  "a range of addresses",
  "Write it like 192.0.2.200-192.0.2.220, or as a CIDR that starts at its first address.",
  (written) => (tryParseSpan(written) ? written : undefined),
);

const groups = (what: string): z.ZodType<readonly string[]> =>
  words(line).prefault([]).describe(`Groups that ${what}.`);

export const addons = mapping({
  ingress: ingress.describe("Traefik, for Ingress and the Gateway API."),
  loadBalancer: builtin({
    addresses: words(span)
      .refine((spans) => spans.length > 0, "needs at least one range")
      .describe("Unused addresses on the machines' link: ranges such as `192.0.2.200-192.0.2.220`, and CIDRs."),
  }).describe("Addresses for Services of type LoadBalancer, off the clouds."),
  metricsServer: builtin({}).describe("metrics-server, for `kubectl top` and autoscaling."),
  console: builtin({
    host: dnsName.optional().describe("The name that an Ingress serves it under."),
  }).describe("Headlamp, a web console."),
  storage: builtin({
    directory: machinePath.prefault("/var/lib/bootkeel-volumes").describe("Where each node keeps its volumes."),
    default: yesOrNo
      .optional()
      .describe("Whether claims that name no class get this one. They do unless a cloud's `diskDriver` is on."),
    keepDeleted: orFalse(duration)
      .prefault("7d")
      .describe("How long a deleted claim's data is kept, for a restore to bring back. `false` wipes it at once."),
  }).describe("The storage class `local`, on each node's own disk."),
  servingCertificates: builtin({
    lifetime: duration.prefault("90d").describe("How long each lasts. It is renewed when a third is left."),
  }).describe("Certificates from the service-serving CA for Services that ask for one."),
  roles: builtin({
    admins: groups("may do everything"),
    users: groups("may change workloads in the namespace `default`, and list namespaces and nodes"),
    viewers: groups("may read most things, but no Secrets"),
  }).describe("Roles for the groups of people who log in."),
  prometheus,
  grafana,
  custom: dictionary(simpleName, custom).optional().describe("Your own addons, by name."),
});
