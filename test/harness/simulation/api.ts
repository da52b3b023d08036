import { isJsonObject, type Json, type JsonObject } from "../../../src/base/json.ts";
import { KubeClient, type KubeEndpoint, type Method, type RequestOptions } from "../../../src/kube/client.ts";
import { KubeError } from "../../../src/kube/error.ts";
import { REBOOT_LEASE } from "../../../src/render/os-updates.ts";
import { PATHS } from "../../../src/render/paths.ts";
import { stage, type Tunnel } from "./stage.ts";
import { afterWrite } from "./workload.ts";
import { accepts, type Process, remember, serves } from "./world.ts";

/** The real client, with its requests answered from the simulated world. */
export class SimulatedApi extends KubeClient {
  readonly #endpoint: KubeEndpoint;

  constructor(endpoint: KubeEndpoint) {
    super(endpoint);
    this.#endpoint = endpoint;
  }

  override async request<T>(method: Method, path: string, options: RequestOptions = {}): Promise<T> {
    return structuredClone(answer(await serverAt(this.#endpoint), method, path, options)) as T;
  }

  override async text(path: string): Promise<string> {
    await serverAt(this.#endpoint);
    const [, node] = /nodes\/(.*)\/proxy/.exec(path) ?? [];
    if (node && !stage.world.machines[node]?.running.kubelet) throw new KubeError(502, "no kubelet answers");
    return "";
  }

  override async delete(path: string): Promise<void> {
    await this.request("DELETE", path);
  }
}

async function serverAt({ dial, ca, cert }: KubeEndpoint): Promise<Process> {
  const machine = stage.world.machines[((await dial()) as Tunnel).label.split(" ")[0] ?? ""];
  const server = machine?.running["kube-apiserver"];
  if (!server || !accepts(remember(ca), server.certificates[`${PATHS.pki}/apiserver.crt`])) {
    throw new KubeError(0, "the API server does not answer");
  }
  if (!accepts(server.certificates[PATHS.ca], remember(cert))) throw new KubeError(401, "Unauthorized");
  if (!serves(stage.world, machine)) throw new KubeError(500, "the API server is not ready");
  return server;
}

function answer(server: Process, method: Method, url: string, { body = {}, contentType }: RequestOptions): Json {
  const [path = "", query = ""] = url.split("?");
  const { objects } = stage.world;
  const sent: JsonObject = JSON.parse(JSON.stringify(body));
  if (path === "/version") return { gitVersion: `v${server.kubernetes}` };
  // There are no pods, and no ConfigMaps that controllers publish.
  if (query.includes("fieldSelector")) return { metadata: {}, items: [] };
  if (method === "GET") return objects[path] ?? collection(path);
  if (query.includes("dryRun"))
    return merged(sent, method === "POST" ? { metadata: { creationTimestamp: new Date().toISOString() } } : {});

  const key = method === "POST" ? `${path}/${encodeURIComponent(String((sent.metadata as JsonObject).name))}` : path;
  if (method === "POST" && objects[key]) throw new KubeError(409, "it exists");
  // The agents' Lease is the one object that several write at once.
  if (key.endsWith(REBOOT_LEASE) && contentType?.includes("merge")) {
    const { resourceVersion = 0 } = (objects[key]?.metadata ?? {}) as JsonObject;
    if (((sent.metadata as JsonObject).resourceVersion ?? 0) !== resourceVersion) throw new KubeError(409, "changed");
    objects[key] = merged(merged(objects[key] ?? {}, sent), {
      metadata: { resourceVersion: Number(resourceVersion) + 1 },
    });
  } else if (method === "DELETE") delete objects[key];
  else if (contentType?.includes("merge")) objects[key] = merged(objects[key] ?? { metadata: {} }, sent);
  else
    objects[key] = {
      ...sent,
      status: {
        updatedReplicas: 9,
        readyReplicas: 9,
        numberReady: 9,
        updatedNumberScheduled: 9,
        desiredNumberScheduled: 9,
      },
    };
  if (key.startsWith("/api/v1/nodes/") && objects[key]) objects[key] = withCordonSeen(objects[key]);
  afterWrite(stage.world, server, key);
  // Objects that are applied together are alike, so only one of them needs a moment of its own.
  if (/nodes|services|leases|\/default\//.test(key)) stage.moment(`the API has taken ${method} ${key}`);
  return objects[key] ?? {};
}

/** What a controller manager does, if one runs. */
function withCordonSeen(node: JsonObject): JsonObject {
  const { unschedulable, taints = [] } = (node.spec ?? {}) as { unschedulable?: boolean; taints?: { key: string }[] };
  const key = "node.kubernetes.io/unschedulable";
  const leads = Object.values(stage.world.machines).some(({ running }) => running["kube-controller-manager"]);
  if (!leads || Boolean(unschedulable) === taints.some((taint) => taint.key === key)) return node;
  const others = taints.filter((taint) => taint.key !== key);
  return merged(node, { spec: { taints: unschedulable ? [...others, { key, effect: "NoSchedule" }] : others } });
}

function collection(path: string): Json {
  const isCollection = /^\/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/[^/]+\/)?[^/]+$/.test(path);
  if (!isCollection) throw new KubeError(404, "not found");
  const folders = (key: string): string[] =>
    [key, key.replace(/\/namespaces\/[^/]+(?=\/)/, "")].map((each) => each.replace(/\/[^/]+$/, ""));
  const items = Object.entries(stage.world.objects).flatMap(([key, object]) =>
    folders(key).includes(path) ? [object] : [],
  );
  return { metadata: {}, items };
}

function merged(object: JsonObject, patch: JsonObject): JsonObject {
  const entries = Object.entries({ ...object, ...patch }).flatMap(([key, value]) => {
    const old = object[key];
    if (value === null || value === undefined) return [];
    return [[key, key in patch && isJsonObject(value) ? merged(isJsonObject(old) ? old : {}, value) : value]];
  });
  return Object.fromEntries(entries);
}
