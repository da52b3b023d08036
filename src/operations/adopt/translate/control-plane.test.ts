import fc from "fast-check";
import { expect, test } from "vitest";
import {
  type ClusterEdits,
  KEYS,
  PKI,
  type PodEdits,
  servingCertificate,
  translated,
} from "../../../../test/harness/kubeadm-survey.ts";
import { toYaml } from "../../../base/yaml.ts";
import { clusterFromText } from "../../../config/load.ts";
import { fileText } from "./file-text.ts";
import { setting } from "./findings.ts";

const apiServer = (edits: PodEdits, files?: Record<string, string>): ClusterEdits => ({
  all: { apiServer: edits, files },
});

test("kubeadm's defaults translate whole, and loosen only what could break pods or clients", () => {
  const { cluster, unresolved, settings, text } = translated({ on: {} });
  expect(unresolved).toEqual([]);
  expect(cluster).toMatchObject({
    name: "kubernetes",
    deletionProtection: true,
    kubernetes: { version: "1.33.4", source: "upstream" },
    network: { provider: "none", podCIDR: "10.244.0.0/16" },
    security: { keyAlgorithm: "rsa" },
    controlPlane: { schedulable: false, sans: [] },
    machineDefaults: { containerd: { use: "existing" } },
  });
  expect(settings.flatMap(({ path, tighten }) => (tighten ? [path.at(-1)] : []))).toEqual([
    "level",
    "service-account-extend-token-expiration",
    "anonymous",
    "nodePortAddresses",
    "seccompDefault",
    "podPidsLimit",
    "systemReserved",
  ]);
  expect(text).toContain('  - { name: w2, role: worker, address: "10.9.0.15" }\n');
  expect(text.match(/# Loosened:/g)).toHaveLength(7);
});

test("a file with an unresolved entry is refused, at that entry's line", () => {
  const text = fileText([...translated().settings, setting("unresolved", ["A sidecar."])]);
  const where = `cluster.yaml:${text.split("\n").indexOf('  - "A sidecar."') + 1}:5`;
  const errors = [expect.objectContaining({ code: "config.unresolved", where })];
  expect(() => clusterFromText(text, "cluster.yaml")).toThrow(expect.objectContaining({ errors }));
});

test("any flag of any component is in the file as it runs, or is listed", () => {
  const names = [
    "v",
    "event-ttl",
    "wal-x",
    "root-ca",
    "admission-control",
    "leader-elect-resource-name",
    "constructor",
  ];
  const value = fc.oneof(
    fc.string({ unit: "grapheme", minLength: 1 }),
    fc.constantFrom("no", "0644", "a: b", "$(X)", "1\n2"),
  );
  const key = fc.constantFrom("etcd", "apiServer", "controllerManager", "scheduler" as const);
  const holds = fc.property(key, fc.constantFrom(...names), value, (key, name, value) => {
    const { cluster, unresolved } = translated({ names: ["c1"], all: { [key]: { flags: { [name]: value } } } });
    if (Object.hasOwn(cluster.components[key].flags, name)) expect(cluster.components[key].flags[name]).toBe(value);
    else expect(unresolved.join()).toContain(name);
  });
  fc.assert(holds, { seed: 1, numRuns: 30 });
});

test("a flag that one node alone has is listed, and the file follows the others", () => {
  const { cluster, unresolved } = translated({ on: { c1: { apiServer: { flags: { "event-ttl": "2h" } } } } });
  expect(cluster.components.apiServer.flags["event-ttl"]).toBeUndefined();
  expect(unresolved).toEqual([expect.stringMatching(/event-ttl is not set on c2, c3, and "2h" on c1/)]);
});

test("an audit policy moves into the file, and old audit logs are not deleted", () => {
  const [policy, rules] = ["/etc/kubernetes/policy.yaml", [{ level: "Request" }]];
  const flags = { "audit-policy-file": policy, "audit-log-path": "/var/log/kubernetes/audit/api.log" };
  const mounts = [policy, "/var/log/kubernetes/audit/"];
  const { cluster, unresolved } = translated(
    apiServer({ flags, mounts }, { [policy]: toYaml({ kind: "Policy", rules }) }),
  );
  expect(unresolved).toEqual([]);
  expect(cluster.security.auditPolicy).toEqual({ rules });
  expect(cluster.components.apiServer).toMatchObject({ flags: { "audit-log-maxage": "0" }, volumes: [] });
});

test("a file that a flag names is copied beside the cluster file, never into it, and goes to every controller", () => {
  const edits = { flags: { "token-auth-file": "/etc/auth/tokens.csv" }, mounts: ["/etc/auth"] };
  const { cluster, copies, text } = translated({
    ...apiServer(edits, { "/etc/auth/tokens.csv": "hunter2,ada,1\n" }),
    on: {},
  });
  const file = "kubernetes-files/tokens.csv";
  expect(cluster.groups["control-plane"]?.files).toEqual([
    { path: "/etc/auth/tokens.csv", content: { file }, mode: "0600" },
  ]);
  expect(cluster.machines.map(({ group }) => group).filter(Boolean)).toHaveLength(3);
  expect(copies.get(file)?.reveal()).toBe("hunter2,ada,1\n");
  expect(text).not.toContain("hunter2");
});

test("resources and variables become a patch, but for a variable that holds a password", () => {
  const env = [
    { name: "GOGC", value: "50" },
    { name: "HTTPS_PROXY", value: "http://ada:hunter2@proxy" },
  ];
  const resources = { limits: { memory: "4Gi" } };
  const { cluster, unresolved, text } = translated(apiServer({ container: { env, resources } }));
  const containers = [{ name: "kube-apiserver", env: [env[0]], resources }];
  expect(cluster.components.apiServer.patches).toEqual([{ spec: { containers } }]);
  expect(unresolved).toEqual([expect.stringContaining("HTTPS_PROXY seems to hold a secret")]);
  expect(text + unresolved.join()).not.toContain("hunter2");
});

test.each([
  [{}, "https://id.example.test#"],
  [{ "oidc-username-claim": "email" }, ""],
  [{ "oidc-username-prefix": "-" }, ""],
  [{ "oidc-username-prefix": "staff:" }, "staff:"],
])("OIDC users keep their names with %j", (more, usernamePrefix) => {
  const flags = {
    "oidc-issuer-url": "https://id.example.test",
    "oidc-client-id": "k8s",
    "oidc-groups-claim": "g",
    ...more,
  };
  expect(translated(apiServer({ flags })).cluster.security.oidc).toMatchObject({ usernamePrefix, groupsPrefix: "" });
});

test("a provider with a rule that the file cannot express is left out whole", () => {
  const plain = (url: string) => ({
    issuer: { url, audiences: ["k8s"] },
    claimMappings: { username: { claim: "sub" } },
  });
  const jwt = [
    plain("https://a.test"),
    { ...plain("https://b.test"), claimValidationRules: [{ expression: "false" }] },
  ];
  const edits = { flags: { "authentication-config": `${PKI}/auth.yaml` } };
  const { cluster, unresolved } = translated(apiServer(edits, { [`${PKI}/auth.yaml`]: toYaml({ jwt }) }));
  expect(cluster.security.oidc).toMatchObject({ issuerURL: "https://a.test", usernamePrefix: "" });
  expect(unresolved).toEqual([expect.stringContaining("https://b.test uses an expression")]);
});

test("the endpoint, further names and every issuer stay", async () => {
  const files = { [`${PKI}/apiserver.crt`]: await servingCertificate("api.test", "old.test", "2001:db8::1") };
  const { cluster } = translated({
    ...apiServer({ flags: { "service-account-issuer": ["https://new.test", "https://old.test"] } }, files),
    objects: { "ConfigMap/kubeadm-config": { data: { ClusterConfiguration: "controlPlaneEndpoint: api.test:443" } } },
  });
  expect(cluster.controlPlane).toMatchObject({ endpoint: "api.test:443", sans: ["2001:db8::1", "old.test"] });
  expect(cluster.security.serviceAccountIssuer).toBe("https://new.test");
  expect(cluster.components.apiServer.flags["service-account-issuer"]).toEqual(["https://old.test"]);
});

test("an external etcd keeps its endpoints and its client certificate", () => {
  const flags = {
    "etcd-servers": "https://10.9.1.1:2379",
    "etcd-certfile": `${PKI}/c.crt`,
    "etcd-keyfile": `${PKI}/c.key`,
  };
  const files = { [`${PKI}/c.crt`]: "cert", [`${PKI}/c.key`]: "key", [`${PKI}/etcd/ca.key`]: null };
  const { cluster, copies } = translated({ externalEtcd: true, all: { apiServer: { flags }, files } });
  expect(cluster.etcd.external?.endpoints).toEqual(["https://10.9.1.1:2379"]);
  expect([...copies.values()].map((copy) => copy.reveal())).toEqual([KEYS.etcd.cert, "cert", "key"]);
});

const vip = {
  metadata: { name: "kube-vip" },
  spec: { volumes: [{ hostPath: { path: "/etc/kubernetes/admin.conf" } }] },
};

test.each<[string, ClusterEdits]>([
  ["has the sidecar proxy", apiServer({ sidecars: [{ name: "proxy" }] })],
  ["pod sets spec.hostPID", apiServer({ pod: { spec: { hostPID: true } } })],
  ["pod lacks spec.securityContext", apiServer({ pod: { spec: { securityContext: null } } })],
  ["must keep Node and RBAC", apiServer({ flags: { "authorization-mode": "AlwaysAllow" } })],
  ["runs without --authorization-mode", apiServer({ flags: { "authorization-mode": null } })],
  ["without NodeRestriction", apiServer({ flags: { "enable-admission-plugins": null } })],
  [
    "machine's own address",
    { names: ["c1"], all: { etcd: { flags: { "listen-metrics-urls": "http://10.9.0.11:2381" } } } },
  ],
  [
    "also holds the CA CN=etcd-ca",
    { names: ["c1", "w1"], on: { w1: { files: { [`${PKI}/ca.crt`]: KEYS.ca.cert + KEYS.etcd.cert } } } },
  ],
  ["from a second key", apiServer({}, { [`${PKI}/sa.pub`]: KEYS.serviceAccount.publicKey + KEYS.etcd.cert })],
  ["kube-vip mounts /etc/kubernetes/admin.conf", apiServer({}, { "/etc/kubernetes/manifests/vip.yaml": toYaml(vip) })],
])("listed: %s", (words, edits) => {
  expect(translated(edits).unresolved).toEqual([expect.stringContaining(words)]);
});
