import type { JsonObject } from "../../../src/base/json.ts";
import { PATHS } from "../../../src/render/paths.ts";
import { accepts, type Process, type World } from "./world.ts";

const SECRET = "/api/v1/namespaces/default/secrets/password";
const OWNER = "/apis/apps/v1/namespaces/default/daemonsets/web";
const POD = "/api/v1/namespaces/default/pods/web";

/** A user's Secret and pod. Each keeps the key or the CA that it was made with, until it is made again. */
export function addWorkload(world: World): void {
  const [server] = apiServers(world);
  for (const path of [SECRET, OWNER]) {
    world.objects[path] = { metadata: { namespace: "default", name: path.replace(/.*\//, "") } };
    if (server) afterWrite(world, server, path);
  }
}

/** What storage and the controller manager make of a write. */
export function afterWrite({ objects }: World, server: Process, path: string): void {
  if (path === SECRET) objects[SECRET] = { ...objects[SECRET], storedWith: server.encryptionKeys.slice(0, 1) };
  if (path !== OWNER) return;
  const { spec } = objects[OWNER] as { spec?: { template: { metadata: JsonObject } } };
  const owner = { apiVersion: "apps/v1", kind: "DaemonSet", name: "web", controller: true };
  objects[POD] = {
    metadata: { name: "web", namespace: "default", ownerReferences: [owner], ...spec?.template.metadata },
    spec: { nodeName: "c1", volumes: [{ projected: { sources: [{ serviceAccountToken: {} }] } }] },
    ca: server.certificates[PATHS.ca] ?? "",
  };
}

/** The keys that the user's Secrets may be stored with. */
export function keysInUse({ objects }: World): string[] {
  return (objects[SECRET]?.storedWith ?? []) as string[];
}

/** A user may store another Secret through any API server, at any moment. */
export function storeSecrets(world: World): void {
  const writing = apiServers(world).flatMap(({ encryptionKeys }) => encryptionKeys.slice(0, 1));
  const secret = world.objects[SECRET];
  if (secret) world.objects[SECRET] = { ...secret, storedWith: [...new Set([...keysInUse(world), ...writing])] };
}

export function harmToWorkload(world: World): string | undefined {
  const pod = world.objects[POD];
  for (const { encryptionKeys, certificates } of apiServers(world)) {
    if (keysInUse(world).some((key) => !encryptionKeys.includes(key))) return "an API server cannot read a Secret";
    if (pod && !accepts(String(pod.ca), certificates[`${PATHS.pki}/apiserver.crt`]))
      return "a pod distrusts an API server";
  }
  return undefined;
}

function apiServers({ machines }: World): Process[] {
  return Object.values(machines).flatMap(({ running }) => running["kube-apiserver"] ?? []);
}
