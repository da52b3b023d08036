import { type ChildProcess, spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { startIngress } from "../../src/agent/addons/ingress/ingress.ts";
import type { JsonObject } from "../../src/base/json.ts";
import type { KubeObject } from "../../src/kube/objects.ts";
import { kubeconfigText } from "../../src/render/kubeconfig.ts";
import { type BareApi, freePort, kill, startBareApi } from "../harness/bare-api.ts";
import { builtinObjects } from "../harness/builtin-addons.ts";
import { condaPrograms } from "../harness/conda.ts";
import { eventually, scratchDirectory } from "../harness/index.ts";
import { renderInput } from "../harness/render.ts";

/** The Gateway API's standard-install.yaml, which no package holds. Without it, that test is skipped. */
const GATEWAY_CRDS = process.env.BOOTKEEL_TEST_GATEWAY_CRDS;
const INGRESSES = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";
const NODES = [{ ip: "198.51.100.1" }, { ip: "2001:db8::1" }];
const stop = new AbortController();
let api: BareApi;
let traefik: ChildProcess;
let port: number;

/** The real Traefik on loopback, with its rendered flags and files, and the agent's role with its rendered rights. */
beforeAll(async () => {
  api = await startBareApi();
  const directory = scratchDirectory("traefik");
  const crds = GATEWAY_CRDS ? parseAllDocuments(readFileSync(GATEWAY_CRDS, "utf8")).map((each) => each.toJS()) : [];
  const input = await renderInput({ addons: { ingress: { gatewayAPI: Boolean(GATEWAY_CRDS) } } }, { real: true });
  const objects = builtinObjects(input, crds.filter(Boolean));
  for (const object of objects) await eventually(() => api.admin.apply(object), 10);
  const named = (kind: string): KubeObject => objects.find((object) => object.kind === kind) as KubeObject;
  const { "store.yaml": store } = named("Secret").data as Record<string, string>;
  writeFileSync(join(directory, "store.yaml"), atob(String(store)));

  const metadata = { name: "traefik", namespace: "ingress", labels: { "app.kubernetes.io/name": "traefik" } };
  await api.admin.apply({ apiVersion: "v1", kind: "Pod", metadata, spec: { containers: [{ name: "a", image: "a" }] } });
  await api.admin.mergePatch("/api/v1/namespaces/ingress/pods/traefik/status", {
    status: { hostIP: NODES[0]?.ip, hostIPs: NODES, conditions: [{ type: "Ready", status: "True" }] },
  });
  await api.admin.apply({
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { ...metadata, labels: { "kubernetes.io/service-name": "traefik" } },
    addressType: "IPv4",
    ports: [{ name: "web", port: 80 }],
    endpoints: [{ addresses: ["10.244.0.9"], conditions: { ready: true, serving: true } }],
  });
  const log = { info: () => {}, failure: console.error };
  startIngress({ log, signal: stop.signal }, await api.client("bootkeel:ingress", []));

  const { cert, key } = await api.identity("system:serviceaccount:ingress:traefik");
  const login = { "client-certificate": cert, "client-key": key };
  writeFileSync(join(directory, "kubeconfig"), kubeconfigText(`https://127.0.0.1:${api.port}`, api.caPath, login));
  port = await freePort();
  const ports: Record<string, number> = { 80: port, 443: await freePort(), 8080: await freePort() };
  const { template } = named("DaemonSet").spec as { template: { spec: { containers: [{ args: string[] }] } } };
  const args = template.spec.containers[0].args.map((arg) =>
    arg.replace(/=:(\d+)$/, (_, own) => `=127.0.0.1:${ports[own]}`).replace("/etc/traefik/default", directory),
  );
  const program = join(await condaPrograms("traefik=3.7"), "traefik");
  const env = { PATH: process.env.PATH, KUBECONFIG: join(directory, "kubeconfig") };
  traefik = spawn("setpriv", ["--pdeathsig", "KILL", program, ...args], {
    env,
    stdio: "ignore",
  });
});
afterAll(async () => {
  stop.abort();
  if (traefik) await kill(traefik);
  await api?.stop();
});

function ingress(name: string, hosts: readonly string[], spec: JsonObject, annotations = {}): Promise<unknown> {
  // No such Service exists, so a request that is not redirected goes nowhere.
  const paths = [{ path: "/", pathType: "Prefix", backend: { service: { name: "none", port: { number: 80 } } } }];
  return api.admin.apply({
    apiVersion: "networking.k8s.io/v1",
    kind: "Ingress",
    metadata: { name, namespace: "default", annotations },
    spec: { rules: hosts.map((host) => ({ host, http: { paths } })), ...spec },
  });
}

function redirectOf(host: string): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const options = { host: "127.0.0.1", port, path: "/a?b", headers: { host }, agent: false };
    get(options, (response) => resolve(response.resume().headers.location)).on("error", reject);
  });
}

test("a host is redirected while an Ingress gives it TLS, unless that asks for HTTP or is another controller's", async () => {
  await ingress(
    "both",
    ["both.test"],
    { tls: [{}] },
    { "traefik.ingress.kubernetes.io/router.entrypoints": "web, websecure" },
  );
  await ingress("other", ["other.test"], { tls: [{}], ingressClassName: "nginx" });
  await ingress("mixed", ["safe.test", "a.wild.test", "plain.test"], {
    tls: [{ hosts: ["safe.test", "*.wild.test"] }],
  });
  await eventually(async () => expect(await redirectOf("safe.test")).toBe("https://safe.test/a?b"), 20);
  expect(await Promise.all(["a.wild.test", "plain.test", "both.test", "other.test"].map(redirectOf))).toEqual([
    "https://a.wild.test/a?b",
    undefined,
    undefined,
    undefined,
  ]);
  await api.admin.delete(`${INGRESSES}/mixed`);
  await eventually(async () => expect(await redirectOf("safe.test")).toBeUndefined(), 20);
});

test("an Ingress is given the addresses of the nodes that serve", async () => {
  await ingress("shop", ["shop.test"], {});
  await eventually(
    async () => expect(await api.admin.get(`${INGRESSES}/shop`)).toHaveProperty("status.loadBalancer.ingress", NODES),
    20,
  );
});

test.skipIf(!GATEWAY_CRDS)("so is the Gateway", async () => {
  const path = "/apis/gateway.networking.k8s.io/v1/namespaces/ingress/gateways/traefik";
  const addresses = NODES.map(({ ip }) => ({ type: "IPAddress", value: ip }));
  await eventually(async () => expect(await api.admin.get(path)).toHaveProperty("status.addresses", addresses), 20);
});
