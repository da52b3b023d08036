import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { quietTask } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import type { ClusterRun, StepContext } from "../../src/engine/actions/context.ts";
import { DNS_OBJECTS, PROXY_OBJECTS, readKubeadmObjects } from "../../src/engine/adopt/kubeadm-objects.ts";
import { putBackObjects, takeObjects } from "../../src/engine/adopt/object-actions.ts";
import { compareObjects, listOurObjects } from "../../src/engine/observe/objects.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import type { KubeObject } from "../../src/kube/objects.ts";
import { collectionPath, objectPath } from "../../src/kube/paths.ts";
import { renderMachines, renderManifests, withEtcdBootstrap } from "../../src/render/index.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { controller, renderInput, textIn } from "../harness/render.ts";

let api: BareApi;
beforeAll(async () => {
  api = await startBareApi();
});
afterAll(() => api?.stop());

const volumes = [{ hostPath: "/srv/extra", mountPath: "/extra" }];

test.each([
  ["the defaults", {}],
  [
    "dual stack, a VIP, etcd's mount and extra volumes",
    {
      machines: [{ ...controller(1), address: ["192.0.2.11", "2001:db8::11"] }],
      network: { podCIDR: ["10.244.0.0/16", "fd00:1::/56"], serviceCIDR: ["10.96.0.0/12", "fd00:2::/112"] },
      controlPlane: { vip: "192.0.2.10" },
      etcd: { dataDir: "/srv/etcd/data", mount: "/srv/etcd" },
      components: { apiServer: { volumes }, kubeProxy: { volumes }, coreDNS: { volumes } },
    },
  ],
])("with %s, the API server's strict validation accepts every object and static pod", async (_, file) => {
  const input = await renderInput(file);
  const bootstrap = { initialCluster: "c1=https://192.0.2.11:2380", state: "new", token: "test" } as const;
  const pods = (renderMachines(input)[0]?.components ?? [])
    .map((component) => (component.name === "etcd" ? withEtcdBootstrap(component, bootstrap) : component))
    .flatMap((component): KubeObject[] =>
      component.runtime.kind === "staticPod" ? [parse(textIn(component, component.runtime.manifest))] : [],
    );
  expect(pods.length).toBeGreaterThanOrEqual(5);
  for (const object of [...renderManifests(input).flatMap(({ objects }) => objects), ...pods]) {
    const accepted = await api.admin.apply(object, { dryRun: true });
    expect(accepted).toMatchObject({ kind: object.kind, metadata: { name: object.metadata.name } });
  }
});

/** With the shapes of kubeadm's. What says `theirs` is not rendered by Bootkeel. */
function kubeadmBody(kind: string, name: string): JsonObject {
  const labels = { "k8s-app": name === "kube-proxy" ? name : "kube-dns" };
  const ports = [
    { name: "dns", port: 53, protocol: "UDP" },
    { name: "theirs", port: 853, protocol: "TCP" },
  ];
  const container = {
    name,
    image: "theirs",
    args: ["theirs"],
    ports: ports.map(({ port, ...rest }) => ({ ...rest, containerPort: port })),
    volumeMounts: [{ name: "theirs", mountPath: name === "coredns" ? "/etc/coredns" : "/var/lib/kube-proxy" }],
  };
  const pod = { containers: [container], volumes: [{ name: "theirs", configMap: { name } }] };
  const workload = { spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } } };
  const bodies: Record<string, JsonObject> = {
    ServiceAccount: {},
    ConfigMap: { data: { Corefile: "theirs", "config.conf": "theirs" } },
    Service: { spec: { clusterIP: "10.96.0.10", selector: labels, ports } },
  };
  return bodies[kind] ?? workload;
}

test("a takeover keeps only the labels and annotations of kubeadm's objects, and its undoing restores them", async () => {
  const { admin } = api;
  const wanted = [...PROXY_OBJECTS, ...DNS_OBJECTS];
  const marks = { labels: { team: "platform" }, annotations: { "prometheus.io/scrape": "true" } };
  for (const { apiVersion, kind, metadata } of wanted) {
    const body = { apiVersion, kind, metadata: { ...metadata, ...marks }, ...kubeadmBody(kind, metadata.name) };
    await admin.request("POST", `${collectionPath(apiVersion, kind, "kube-system")}?fieldManager=kubeadm`, { body });
  }
  const dns = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
  await admin.mergePatch(`${dns}?fieldManager=kubectl`, {
    spec: { template: { spec: { nodeSelector: { theirs: "" } } } },
  });
  await admin.mergePatch(`${dns}/scale?fieldManager=autoscaler`, { spec: { replicas: 3 } });
  // No controller runs here, so the Deployment is ready for every generation to come.
  await admin.mergePatch(`${dns}/status`, {
    status: { observedGeneration: 99, replicas: 3, updatedReplicas: 3, readyReplicas: 3 },
  });
  const kubeadmObjects = await readKubeadmObjects(admin);
  const input = await renderInput({});
  const paths = wanted.map(objectPath);
  const objects = renderManifests(input).flatMap((each) =>
    each.objects.filter((one) => paths.includes(objectPath(one))),
  );
  const context = {
    desired: { cluster: input.cluster, machines: [], objects, kubeadmObjects },
    connections: { withApi: <T>(work: (client: KubeClient) => Promise<T>) => work(admin) },
    step: { id: "test", summary: "test" },
    task: quietTask,
  } as unknown as StepContext<ClusterRun>;
  const withoutCounters = (some: unknown): unknown =>
    JSON.parse(JSON.stringify(some), (key, value) => (key.startsWith("deprecated.") ? undefined : value));

  // The second time, the fields are held by whoever put them back.
  for (let round = 0; round < 2; round++) {
    await takeObjects(context, wanted);
    const taken = await readKubeadmObjects(admin);
    expect(JSON.stringify(taken)).not.toContain("theirs");
    expect(taken).toMatchObject(wanted.map(() => ({ metadata: marks })));
    expect(taken.find(({ kind }) => kind === "DaemonSet")).toMatchObject({
      spec: { updateStrategy: { type: "OnDelete" } },
    });
    const differing = await compareObjects(admin, objects, await listOurObjects(admin, objects));
    expect(Object.keys(differing)).toEqual([expect.stringContaining("DaemonSet")]);

    await putBackObjects(context, wanted, true);
    await admin.delete("/api/v1/namespaces/kube-system/configmaps/coredns");
    await putBackObjects(context, wanted, false);
    expect(withoutCounters(await readKubeadmObjects(admin))).toEqual(withoutCounters(kubeadmObjects));
  }
});
