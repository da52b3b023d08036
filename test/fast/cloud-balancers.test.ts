import { describe, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { cloudOf } from "../../src/config/cloud.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { CLOUD_TYPES, type CloudType } from "../../src/config/platforms/index.ts";
import { CLOUD_MANAGERS, newestFor } from "../../src/config/versions.ts";
import { withBalancerNeeds } from "../../src/platforms/cloud/completion.ts";
import { resourceFiles } from "../../src/platforms/cloud/files.ts";
import { CLOUDS } from "../../src/platforms/clouds.ts";
import { platformFor } from "../../src/platforms/registry.ts";
import { builtinAddons } from "../../src/render/addons/index.ts";
import { CLOUD_PARTS } from "../../src/render/cloud/index.ts";
import { contextOf } from "../../src/render/context.ts";
import { cloudFile, modelFor, type Resources, settingOf } from "../harness/cloud.ts";
import { renderInput } from "../harness/render.ts";
import { scratchDirectory } from "../harness/scratch.ts";

const security = { serviceAccountIssuer: "https://issuer.example.test" };
const managed = (type: CloudType, settings: JsonObject = {}, more: JsonObject = {}): JsonObject => {
  const tokens = type === "digitalocean" ? { controllerManager: { env: "PATH" } } : undefined;
  return cloudFile(type, { controllerManager: true, tokens, ...settings }, { security, ...more });
};
const completed = (file: JsonObject, address?: string) => {
  const { loaded, settings } = settingOf(file);
  return withBalancerNeeds(loaded.cluster, settings, address);
};
const resourcesOf = async (type: CloudType, file: JsonObject): Promise<Resources> =>
  resourceFiles(CLOUDS[type], await modelFor(file))["main.tf.json"]?.resource as Resources;

describe.each<[CloudType, string | undefined, string]>([
  ["aws", "us-east-2a", "t3.medium"],
  ["azure", "eastus2-1", "Standard_D2s_v5"],
  ["gcp", "us-central1-a", "e2-standard-2"],
  ["digitalocean", undefined, "s-2vcpu-4gb"],
])("on %s", (type, zone, size) => {
  const labelsOf = (more: JsonObject = {}) => {
    const { loaded, values } = settingOf(cloudFile(type, {}, more));
    const context = { loaded, values, clusterId: "id", stateDirectory: scratchDirectory("state") };
    const machines = platformFor({ ...context, origin: "packages" }).place(declaredMachines(loaded.cluster), []);
    return Object.fromEntries(machines.map(({ name, settings }) => [name, settings.labels]));
  };
  const EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers";

  test("Nodes are labelled with their place and size", () => {
    expect(labelsOf()["prod-w1"]).toEqual({
      "topology.kubernetes.io/region": cloudOf(settingOf(cloudFile(type)).loaded.cluster)?.region,
      "topology.kubernetes.io/zone": zone,
      "node.kubernetes.io/instance-type": size,
    });
  });

  test("controllers are kept out of balancers, unless they are all that there is", () => {
    expect(labelsOf()["prod-c1"]).toHaveProperty([EXCLUDED]);
    const alone = { machines: [{ name: "prod-c1", role: "control-plane" }], pools: [] };
    expect(labelsOf(alone)["prod-c1"]).not.toHaveProperty([EXCLUDED]);
  });
});

test.each(CLOUD_TYPES.filter((type) => type !== "digitalocean"))(
  "the controller manager of %s is never newer than the API server, nor more than one version older",
  (type) => {
    for (let minor = 32; minor <= 37; minor++) {
      const own = Number(/:v(?:1\.)?(\d+)\./.exec(newestFor(CLOUD_MANAGERS[type], `1.${minor}.0`))?.[1]);
      expect([minor, minor - 1]).toContain(own);
    }
  },
);

test("DigitalOcean's balancers are of the type that needs no ExternalIP, and reach kube-proxy's health port", async () => {
  const file = managed("digitalocean");
  const { env } = CLOUD_PARTS.digitalocean(settingOf(file).settings, String).login("controllerManager");
  expect(env.DEFAULT_LB_TYPE).toBe("REGIONAL");
  expect((await resourcesOf("digitalocean", file)).digitalocean_firewall?.worker?.inbound_rule).toContainEqual({
    protocol: "tcp",
    port_range: "10256",
    source_addresses: ["10.0.0.0/16"],
  });
});

test("on Google Cloud, kube-proxy and Cilium answer health checks that are addressed to a balancer", () => {
  expect(completed(managed("gcp")).components.kubeProxy.config).toEqual({ nodePortAddresses: ["0.0.0.0/0"] });
  const own = { components: { kubeProxy: { config: { nodePortAddresses: ["primary"] } } } };
  expect(completed(managed("gcp", {}, own)).components.kubeProxy.config).toEqual(own.components.kubeProxy.config);
  const network = { provider: "cilium", kubeProxyReplacement: true };
  expect(completed(managed("gcp", {}, { network })).network.values).toEqual({
    kubeProxyReplacementHealthzBindAddr: "0.0.0.0:10256",
    nodePort: { enableHealthCheckLoadBalancerIP: true },
  });
});

test("Ingresses get the name of the balancer that leads to them", () => {
  const addressOf = (ingress: JsonObject) =>
    completed(cloudFile("aws", {}, { addons: { ingress } }), "Prod.example.test").addons.ingress?.address;
  const asked = [{}, { address: "own.example.test" }, { expose: "nodePort" }];
  expect(asked.map(addressOf)).toEqual(["prod.example.test", "own.example.test", undefined]);
});

test("Traefik is told to write that name into each Ingress", async () => {
  const addons = { ingress: { address: "prod.example.test" } };
  const context = { ...contextOf(await renderInput({ addons })), conceal: () => "concealed" };
  const objects = builtinAddons(context.cluster).flatMap((addon) => addon.objects(context, []));
  expect(JSON.stringify(objects)).toContain("ingressendpoint.hostname=prod.example.test");
});

test("Azure's components may follow long operations", async () => {
  const roles = (await resourcesOf("azure", managed("azure", { diskDriver: true }))).azurerm_role_definition;
  expect(JSON.stringify(roles?.diskDriver)).toContain("Microsoft.Compute/locations/DiskOperations/read");
  expect(JSON.stringify(roles?.controllerManager)).toContain("Microsoft.Network/locations/operations/read");
});

test("Google Cloud's identity pool has an ID that is not reserved, and that no earlier cluster had", async () => {
  const pools = (await resourcesOf("gcp", managed("gcp"))).google_iam_workload_identity_pool;
  expect(pools?.cluster?.workload_identity_pool_id).toMatch(/^bk-prod-abc123-.*terraform_data/);
});

test("a named spot worker on Google Cloud is deleted when it is taken back, so that apply replaces it", async () => {
  const machines = [
    { name: "c1", role: "control-plane" },
    { name: "w1", role: "worker", instance: { spot: true } },
  ];
  const { google_compute_instance: instances } = await resourcesOf("gcp", cloudFile("gcp", {}, { machines }));
  expect(instances?.machine_w1?.scheduling).toMatchObject({ instance_termination_action: "DELETE" });
});

test.each<[CloudType, string, string]>([
  ["aws", "aws_autoscaling_group", "desired_capacity"],
  ["azure", "azurerm_linux_virtual_machine_scale_set", "instances"],
  ["gcp", "google_compute_region_instance_group_manager", "target_size"],
])("on %s, OpenTofu leaves alone the size of a group that scales by itself", async (type, resource, size) => {
  const ignored = async (pool: JsonObject): Promise<string> => {
    const file = cloudFile(type, {}, { pools: [{ name: "general", role: "worker", ...pool }] });
    return JSON.stringify(Object.values((await resourcesOf(type, file))[resource] ?? {})[0]?.lifecycle ?? {});
  };
  expect([await ignored({ min: 0, max: 5 }), await ignored({ count: 2 })]).toEqual([
    expect.stringContaining(size),
    expect.not.stringContaining(size),
  ]);
});

test("on AWS, the autoscaler learns a group's limits, labels and taints from the group", async () => {
  const pools = [
    { name: "gpu", role: "worker", min: 0, max: 5, labels: { kind: "gpu" }, taints: ["gpu=a:NoSchedule"] },
  ];
  const groups = (await resourcesOf("aws", cloudFile("aws", {}, { pools }))).aws_autoscaling_group;
  const tags = {
    enabled: "true",
    "prod-abc123": "owned",
    "node-template/label/kind": "gpu",
    "node-template/taint/gpu": "a:NoSchedule",
  };
  const tag = Object.entries(tags).map(([key, value]) => ({
    key: `k8s.io/cluster-autoscaler/${key}`,
    value,
    propagate_at_launch: false,
  }));
  expect(Object.values(groups ?? {})).toMatchObject([{ min_size: 0, max_size: 5, tag: expect.arrayContaining(tag) }]);
});
