import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startInstance } from "../../src/agent/cloud/instance.ts";
import { quietTask } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { Secret } from "../../src/base/secret.ts";
import { GENERATION_LABEL, POOL_LABEL } from "../../src/config/boot.ts";
import { CLOUD_TYPES } from "../../src/config/platforms/index.ts";
import type { Plan } from "../../src/engine/step.ts";
import type { KubeObject } from "../../src/kube/objects.ts";
import type { Node, Stored } from "../../src/kube/types.ts";
import { forgetEndedInstances, nameInstances } from "../../src/operations/cloud/actions.ts";
import { deleteBalancers, deleteVolumes } from "../../src/operations/cloud/release.ts";
import type { CloudSession } from "../../src/operations/cloud/session.ts";
import { awaitZones, nodeNamesOf, placedNearDisks, withClaims } from "../../src/operations/cloud/volumes.ts";
import type { Session } from "../../src/operations/session/types.ts";
import { guardVolumes } from "../../src/operations/volumes/guard.ts";
import { issuerFiles } from "../../src/platforms/cloud/issuer.ts";
import type { Group } from "../../src/platforms/cloud/model.ts";
import { builtinAddons } from "../../src/render/addons/index.ts";
import { contextOf } from "../../src/render/context.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { cloudFile, modelFor, settingOf } from "../harness/cloud.ts";
import { eventually } from "../harness/index.ts";
import { renderInput } from "../harness/render.ts";

const EVENTS = "/metadata/scheduledevents?api-version=2020-07-01";
const preempting = (name: string): string => JSON.stringify({ Events: [{ EventType: "Preempt", Resources: [name] }] });
const METADATA = {
  aws: {
    headers: { "x-aws-ec2-metadata-token": "session" },
    answers: {
      "/latest/api/token": "session",
      "/latest/meta-data/instance-id": "i-1",
      "/latest/meta-data/instance-type": "large",
      "/latest/meta-data/placement/region": "us-east-2",
      "/latest/meta-data/placement/availability-zone": "us-east-2b",
    },
    notice: { "/latest/meta-data/spot/instance-action": '{"action":"terminate"}' },
    zone: "us-east-2b",
    id: "aws:///us-east-2b/i-1",
  },
  azure: {
    headers: { metadata: "true" },
    answers: {
      "/metadata/instance/compute?api-version=2021-02-01": JSON.stringify({
        name: "general_3",
        location: "eastus2",
        zone: "2",
        vmSize: "large",
        resourceId: "/subscriptions/s/virtualMachines/3",
      }),
      [EVENTS]: preempting("general_4"),
    },
    notice: { [EVENTS]: preempting("general_3") },
    zone: "eastus2-2",
    id: "azure:///subscriptions/s/virtualMachines/3",
  },
  gcp: {
    headers: { "metadata-flavor": "Google" },
    answers: {
      "/computeMetadata/v1/project/project-id": "my-project",
      "/computeMetadata/v1/instance/name": "general-x1",
      "/computeMetadata/v1/instance/zone": "projects/1/zones/us-central1-f",
      "/computeMetadata/v1/instance/machine-type": "projects/1/machineTypes/large",
      "/computeMetadata/v1/instance/preempted": "FALSE",
    },
    notice: { "/computeMetadata/v1/instance/preempted": "TRUE" },
    zone: "us-central1-f",
    id: "gce://my-project/us-central1-f/general-x1",
  },
};

describe("on a real API server", () => {
  const ISSUER = "https://issuer.example.test/prod";
  let api: BareApi;
  beforeAll(async () => {
    api = await startBareApi({
      "allow-privileged": "true",
      "enable-admission-plugins": "NodeRestriction",
      "service-account-issuer": ISSUER,
      "service-account-jwks-uri": `${ISSUER}/keys.json`,
      "disable-admission-plugins": "ServiceAccount,StorageObjectInUseProtection",
    });
  });
  afterAll(() => api?.stop());

  const make = (kind: string, metadata: KubeObject["metadata"] & JsonObject, spec: JsonObject): Promise<unknown> =>
    api.admin.apply({ apiVersion: "v1", kind, metadata, spec });
  const names = async (path: string): Promise<string[]> =>
    (await api.admin.list<Stored>(`/api/v1/${path}`)).map(({ metadata }) => metadata.name);
  const [quick, patient] = [{ drainTimeout: "1s" }, { drainTimeout: "1m" }];

  test.each(CLOUD_TYPES)("the controller manager and the disk driver of %s are valid objects", async (type) => {
    const tokens = type === "digitalocean" && { tokens: { controllerManager: { env: "A" }, diskDriver: { env: "B" } } };
    const security = { serviceAccountIssuer: "https://issuer.example.test" };
    const scales = type === "aws";
    const pools = [{ name: "prod-pool", role: "worker", ...(scales ? { min: 0, max: 3 } : { count: 1 }) }];
    const { cluster } = settingOf(
      cloudFile(
        type,
        { controllerManager: true, diskDriver: true, autoscaler: scales || undefined, ...tokens },
        { security, pools },
      ),
    ).loaded;
    const values = { text: String, secret: () => Secret.of("token") };
    const context = { ...contextOf(await renderInput()), cluster, values, conceal: () => "concealed" };
    const objects = builtinAddons(cluster).flatMap((addon) => addon.objects(context, []));
    expect(objects.filter(({ kind }) => /Deployment|DaemonSet/.test(kind))).toHaveLength(scales ? 4 : 3);
    for (const object of objects) await api.admin.apply(object, { dryRun: true });
  });

  test("the issuer's files are those that the API server serves", async () => {
    const files = issuerFiles(ISSUER, readFileSync(join(api.directory, "sa.pub"), "utf8"));
    expect(files[".well-known/openid-configuration"]).toEqual(
      JSON.parse(await api.admin.text("/.well-known/openid-configuration")),
    );
    expect(files["keys.json"]).toEqual(JSON.parse(await api.admin.text("/openid/v1/jwks")));
  });

  test("a restored Node of an instance or a group that has ended is deleted, and a new one is given its instance's name", async () => {
    const outputs = { instances: { moved: { providerID: "aws:///a/new" }, kept: { providerID: "aws:///a/kept" } } };
    const security = { serviceAccountIssuer: "https://issuer.example.test" };
    const session = {
      connections: { withApi: (work: (client: unknown) => unknown) => work(api.admin) },
      infrastructure: {
        outputs,
        model: { groups: [] },
        setting: settingOf(cloudFile("aws", { controllerManager: true }, { security })),
      },
      task: quietTask,
    } as unknown as CloudSession;
    await make("Node", { name: "moved" }, { providerID: "aws:///a/old" });
    await make("Node", { name: "of-a-group", labels: { [POOL_LABEL]: "general", [GENERATION_LABEL]: "0a" } }, {});
    await make("Node", { name: "kept" }, { providerID: "aws:///a/kept" });
    await forgetEndedInstances(session);
    expect(await names("nodes")).toEqual(["kept"]);
    await make("Node", { name: "moved" }, {});
    await nameInstances(session);
    expect(await api.admin.get("/api/v1/nodes/moved")).toHaveProperty("spec.providerID", "aws:///a/new");
  });

  test.each(Object.entries(METADATA))(
    "an instance on %s describes its Node, and drains it at a notice",
    async (cloud, service) => {
      const machine = `own-${cloud}`;
      const answers: Record<string, string> = { ...service.answers };
      const server = createServer(({ url = "", headers }, response) => {
        const isAsked =
          Object.entries(service.headers).every(([name, value]) => headers[name] === value) || /token$/.test(url);
        response.writeHead(isAsked ? (url in answers ? 200 : 404) : 401).end(answers[url]);
      });
      await once(server.listen(0, "127.0.0.1"), "listening");
      const stop = new AbortController();
      onTestFinished(() => void [stop.abort(), server.close()]);
      await make("Node", { name: machine }, {});
      await make(
        "Pod",
        { name: machine, namespace: "kube-public" },
        { nodeName: machine, terminationGracePeriodSeconds: 0, containers: [{ name: "a", image: "a" }] },
      );
      const metadata = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
      const context = { log: { info() {}, failure: console.error }, signal: stop.signal };
      const client = await api.client(`system:node:${machine}`, ["system:nodes"]);
      startInstance(context, client, { cloud: cloud as "aws", metadata, machine, inGroup: true, spot: true });
      const node = () => api.admin.get<Node>(`/api/v1/nodes/${machine}`);
      const labels = { "topology.kubernetes.io/zone": service.zone, "node.kubernetes.io/instance-type": "large" };
      await eventually(
        async () => expect(await node()).toMatchObject({ metadata: { labels }, spec: { providerID: service.id } }),
        20,
      );
      expect((await node())?.spec?.unschedulable).toBeUndefined();

      Object.assign(answers, service.notice);
      await eventually(async () => expect(await names("namespaces/kube-public/pods")).toEqual([]), 20);
      expect((await node())?.spec?.unschedulable).toBe(true);
      await api.admin.delete(`/api/v1/nodes/${machine}`);
    },
  );

  test("destroy waits until the controller manager has let go of each Service that has a balancer", async () => {
    const [namespace, finalizers] = ["default", ["service.kubernetes.io/load-balancer-cleanup"]];
    await make("Service", { name: "web", namespace, finalizers }, { type: "LoadBalancer", ports: [{ port: 80 }] });
    await make("Service", { name: "inner", namespace }, { ports: [{ port: 80 }] });
    await expect(deleteBalancers(api.admin, quick, quietTask)).rejects.toMatchObject({ evidence: ["default/web"] });
    await api.admin.mergePatch("/api/v1/namespaces/default/services/web", { metadata: { finalizers: null } });
    await deleteBalancers(api.admin, patient, quietTask);
    expect((await names("services")).filter((name) => name !== "kubernetes")).toEqual(["inner"]);
  });

  test("a group is not replaced at the cost of a local volume, or before its disks' zones have new Nodes", async () => {
    const ZONE = "topology.ebs.csi.aws.com/zone";
    const [old] = (await modelFor(cloudFile("aws"))).groups as [Group];
    const next = { ...old, generation: "next", pool: { ...old.pool, count: 1 } };
    const changes = { kept: [old], going: [old], coming: [next], shrunk: [] };
    const node = (name: string, { generation }: Group, zone: string): Promise<unknown> => {
      const labels = { [POOL_LABEL]: old.pool.name, [GENERATION_LABEL]: generation, [ZONE]: zone };
      const body = { metadata: { name, labels }, status: { conditions: [{ type: "Ready", status: "True" }] } };
      return api.admin.request("POST", "/api/v1/nodes", { body });
    };
    const volume = (name: string, source: JsonObject, key: string, value: string): Promise<unknown> => {
      onTestFinished(() => api.admin.delete(`/api/v1/persistentvolumes/${name}`).then(() => {}));
      const nodeSelectorTerms = [{ matchExpressions: [{ key, operator: "In", values: [value] }] }];
      const claimRef = { namespace: "shop", name, uid: name };
      const spec = { accessModes: ["ReadWriteOnce"], capacity: { storage: "1Gi" }, claimRef, ...source };
      return make("PersistentVolume", { name }, { ...spec, nodeAffinity: { required: { nodeSelectorTerms } } });
    };
    await Promise.all([node("old-a", old, "us-east-2a"), node("old-b", old, "us-east-2b")]);
    await volume("folder", { local: { path: "/data" } }, "kubernetes.io/hostname", "old-a");
    await volume("orders", { csi: { driver: "other.example.test", volumeHandle: "1" } }, ZONE, "us-east-2b");
    const connections = { withApi: (work: (client: unknown) => unknown) => work(api.admin) };
    const loaded = { cluster: { rollout: { patience: "1s" } } };
    const session = { connections, loaded, task: quietTask } as unknown as Session;
    const plan = { warnings: [] } as unknown as Plan;

    const shrinking = { kept: [next], going: [], coming: [], shrunk: [{ ...old, pool: next.pool }] };
    expect(await withClaims(session, plan, changes, [])).toMatchObject({ lostClaims: ["shop/folder"] });
    expect(await withClaims(session, plan, shrinking, [])).toMatchObject({
      lostClaims: ["shop/folder"],
      warnings: expect.arrayContaining([expect.stringContaining("shop/orders is in us-east-2b")]),
    });
    const going = await nodeNamesOf(session, [old]);
    await expect(guardVolumes(session, going)).rejects.toMatchObject({ code: "volumes.would-be-lost" });
    await guardVolumes({ ...session, allowVolumeLoss: ["shop/folder"] }, going);

    expect(await placedNearDisks(session, changes)).toMatchObject([{ zones: ["us-east-2b"] }]);
    await node("new-a", next, "us-east-2a");
    await expect(awaitZones(session, changes)).rejects.toMatchObject({
      evidence: [expect.stringContaining("shop/orders is in us-east-2b")],
    });
    await node("new-b", next, "us-east-2b");
    await awaitZones(session, changes);
  });

  test("--delete-volumes frees the cloud's volumes for its driver to delete, and no others", async () => {
    const [namespace, accessModes, capacity] = ["default", ["ReadWriteOnce"], { storage: "1Gi" }];
    for (const [name, driver] of Object.entries({ disk: "ebs.csi.aws.com", share: "nfs.example.test" })) {
      await make(
        "PersistentVolume",
        { name },
        { accessModes, capacity, csi: { driver, volumeHandle: name }, claimRef: { name, namespace } },
      );
      await make("PersistentVolumeClaim", { name, namespace }, { accessModes, resources: { requests: capacity } });
      await make(
        "Pod",
        { name, namespace },
        { containers: [{ name, image: name }], volumes: [{ name, persistentVolumeClaim: { claimName: name } }] },
      );
    }
    await expect(deleteVolumes(api.admin, "ebs.csi.aws.com", quick, quietTask)).rejects.toMatchObject({
      evidence: ["disk"],
    });
    expect([await names("pods"), await names("persistentvolumeclaims")]).toEqual([["share"], ["share"]]);
    expect(await api.admin.list("/api/v1/persistentvolumes")).toMatchObject(
      ["Delete", "Retain"].map((persistentVolumeReclaimPolicy) => ({ spec: { persistentVolumeReclaimPolicy } })),
    );
    await api.admin.delete("/api/v1/persistentvolumes/disk");
    await deleteVolumes(api.admin, "ebs.csi.aws.com", patient, quietTask);
  });
});
