import { type ChildProcess, spawn } from "node:child_process";
import { connect } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import pLimit from "p-limit";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import type { KubeClient, KubeError } from "../../src/kube/client.ts";
import { newNode } from "../../src/kube/node-shape.ts";
import type { KubeObject } from "../../src/kube/objects.ts";
import { objectPath } from "../../src/kube/paths.ts";
import type { ConfigMap } from "../../src/kube/types.ts";
import { watchList } from "../../src/kube/watch.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { freeze } from "../harness/freeze.ts";

const SOON = { timeout: 60_000 };
const MASTERS = ["system:masters"];
let api: BareApi;
let admin: KubeClient;

beforeAll(async () => {
  api = await startBareApi();
  admin = api.admin;
});
afterAll(() => api?.stop());

function object(
  apiVersion: string,
  kind: string,
  name: string,
  fields: JsonObject = {},
  metadata: JsonObject = {},
): KubeObject {
  return { apiVersion, kind, metadata: { name, namespace: "default", ...metadata }, ...fields };
}
const configMap = (name: string, data: JsonObject = {}): KubeObject =>
  object("v1", "ConfigMap", name, { data }, { labels: { of: name.split("-")[0] } });

/** A client whose bytes pass through a child process, as the operator's pass through ssh. */
async function relayed(): Promise<{ client: KubeClient; relays: ChildProcess[] }> {
  const relays: ChildProcess[] = [];
  onTestFinished(() => {
    for (const relay of relays) relay.kill("SIGKILL");
  });
  const dial = async (): Promise<Duplex> => {
    const script = `process.stdin.pipe(net.connect(${api.port}, "127.0.0.1")).on("close", process.exit).pipe(process.stdout)`;
    const relay = spawn(process.execPath, ["-e", script]);
    relays.push(relay);
    return Duplex.from({ readable: relay.stdout, writable: relay.stdin });
  };
  return { client: await api.client("relayed", MASTERS, { dial }), relays };
}

describe("the client", () => {
  test("applies, reads, patches and deletes, many at once and large, over one child process", async () => {
    const { client, relays } = await relayed();
    const big = "é\u2028✓".repeat(100_000);
    const objects = Array.from({ length: 40 }, (_, index) =>
      configMap(`many-${index}`, { text: index < 3 ? big : "" }),
    );
    await Promise.all(objects.map((each) => client.apply(each)));
    expect(await client.list("/api/v1/namespaces/default/configmaps?labelSelector=of=many")).toHaveLength(40);

    const path = objectPath(configMap("many-0"));
    await client.mergePatch(path, { data: { more: "1" } });
    expect((await client.get<ConfigMap>(path))?.data).toEqual({ text: big, more: "1" });
    await client.delete(path);
    await client.delete(path);
    expect(await client.get(path)).toBeUndefined();
    expect(relays).toHaveLength(1);
  });

  test("applies text that YAML would misread exactly as it is", async () => {
    const data = { text: "on \u007f \u0085 \u009f \u2028 \ufeff \uffff 😀 \t/\\" };
    expect((await admin.apply<ConfigMap>(configMap("awkward", data))).data).toEqual(data);
  });

  test("stores nothing on a dry run, and refuses a misspelt field", async () => {
    await admin.apply(configMap("dry"), { dryRun: true });
    expect(await admin.get(objectPath(configMap("dry")))).toBeUndefined();
    await expect(admin.apply({ ...configMap("dry"), dta: {} })).rejects.toThrow("dta");
  });

  test("gives the server's status and words for a refusal", async () => {
    const nobody = await api.client("nobody", []);
    await expect(nobody.list("/api/v1/secrets")).rejects.toMatchObject({
      status: 403,
      message: expect.stringContaining('"nobody" cannot list'),
    });
  });

  test("refuses a server whose certificate is for another name", async () => {
    for (const host of ["192.0.2.1", "api.example.test"]) {
      const client = await api.client("wary", MASTERS, { host });
      await expect(client.text("/readyz")).rejects.toMatchObject({
        status: 0,
        message: expect.stringContaining("altnames"),
      });
    }
  });

  test("dials again when its connection dies or falls silent", async () => {
    const { client, relays } = await relayed();
    await client.text("/readyz");
    for (const stop of [(relay) => relay.kill("SIGKILL"), freeze]) {
      await stop(relays.at(-1));
      expect(await client.text("/readyz")).toBe("ok");
    }
    expect(relays).toHaveLength(3);
  });

  test("gives up on a peer that never speaks", async () => {
    const dial = async (): Promise<Duplex> =>
      Duplex.from({ readable: new PassThrough(), writable: new PassThrough().resume() });
    await expect((await api.client("patient", MASTERS, { dial })).text("/readyz")).rejects.toThrow("no TLS handshake");
  });
});

describe("a watch", () => {
  function watch(client: KubeClient, label: string): { names: () => string[]; failures: KubeError[] } {
    const stop = new AbortController();
    const failures: KubeError[] = [];
    let seen: readonly ConfigMap[] = [];
    const onChange = (items: readonly ConfigMap[]): void => {
      seen = items;
    };
    const path = `/api/v1/namespaces/default/configmaps?labelSelector=of=${label}`;
    const done = watchList(client, path, onChange, stop.signal, (error) => failures.push(error));
    onTestFinished(() => {
      stop.abort();
      return done;
    });
    return { names: () => seen.map(({ metadata }) => metadata.name), failures };
  }

  test("waits for its permission, follows changes, and outlives the server", async () => {
    const { names, failures } = watch(await api.client("latecomer", []), "watched");
    await admin.apply(configMap("watched-1"));
    await expect.poll(() => failures[0]?.status, SOON).toBe(403);
    const rbac = "rbac.authorization.k8s.io";
    await admin.apply(
      object(`${rbac}/v1`, "RoleBinding", "latecomer", {
        roleRef: { apiGroup: rbac, kind: "ClusterRole", name: "cluster-admin" },
        subjects: [{ apiGroup: rbac, kind: "User", name: "latecomer" }],
      }),
    );
    await expect.poll(names, SOON).toEqual(["watched-1"]);
    await admin.apply(configMap("watched-2"));
    await admin.delete(objectPath(configMap("watched-1")));
    await expect.poll(names, SOON).toEqual(["watched-2"]);

    await api.restart();
    await admin.apply(configMap("watched-3"));
    await expect.poll(names, SOON).toEqual(["watched-2", "watched-3"]);
  });

  test("lists again when its place in the history is gone", async () => {
    const client = await api.client("forgetful", MASTERS, { dial: async () => connect(api.port, "127.0.0.1") });
    const lines = client.lines.bind(client);
    const answers: string[] = [];
    client.lines = async function* (path, signal) {
      for await (const line of lines(
        answers.length > 0 ? path : path.replace(/resourceVersion=\d+/, "resourceVersion=1"),
        signal,
      )) {
        answers.push(line);
        yield line;
      }
    };
    const { names, failures } = watch(client, "late");
    await expect.poll(() => answers[0], SOON).toContain('"code":410');
    await admin.apply(configMap("late-1"));
    await expect.poll(names, SOON).toEqual(["late-1"]);
    expect(failures).toEqual([]);
  });
});

test("a Node that is made ahead of its kubelet has room for pods", async () => {
  const body = newNode({ name: "early", labels: {}, taints: [], podRanges: [] });
  expect(await admin.request("POST", "/api/v1/nodes", { body })).toMatchObject({
    status: { allocatable: { pods: "110" } },
  });
  await admin.delete(objectPath(body));
});

test("a list of more than a page comes whole, and keeps to its selector", async () => {
  const names = Array.from({ length: 520 }, (_, index) => `paged-${index}`);
  await pLimit(16).map([...names, "unpaged-0"], (name) => admin.apply(configMap(name)));
  const path = "/api/v1/namespaces/default/configmaps?labelSelector=of%3Dpaged";
  const sizes: number[] = [];
  for await (const { items } of admin.pages(path)) sizes.push(items.length);
  expect(sizes).toEqual([500, 20]);
  expect((await admin.list<ConfigMap>(path)).map(({ metadata }) => metadata.name).sort()).toEqual(names.sort());
});
