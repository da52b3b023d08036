import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import * as z from "zod";
import { isJsonObject, type Json, type JsonObject } from "../../src/base/json.ts";
import { Secret } from "../../src/base/secret.ts";
import { CLOUD_TYPES } from "../../src/config/platforms/index.ts";
import { FIELDS_KNOWN_THROUGH, KUBE_PROXY_FIELDS, KUBELET_FIELDS } from "../../src/config/settings/upstream-fields.ts";
import { SERIES } from "../../src/config/versions.ts";
import { compareVersions, minorOf } from "../../src/release/table.ts";
import { renderMachines, renderManifests } from "../../src/render/index.ts";
import type { RenderInput } from "../../src/render/input.ts";
import { builtinObjects } from "../harness/builtin-addons.ts";
import { cloudFile, settingOf } from "../harness/cloud.ts";
import { controller, renderInput } from "../harness/render.ts";
import { type RenderedSettings, settingsIn } from "../harness/rendered-settings.ts";

// scripts/upstream-reference.mjs makes this folder's files from each release's source.
const FOLDER = process.env.BOOTKEEL_TEST_RELEASES ?? "";

interface Schema {
  readonly $ref?: string;
  readonly properties?: Readonly<Record<string, Schema>>;
}

interface Reference {
  readonly flags: Readonly<Record<string, readonly string[]>>;
  readonly admissionPlugins: readonly string[];
  readonly gates: readonly string[];
  /** By API version and kind. Of the API's own, only the stable ones. */
  readonly kinds: Readonly<Record<string, Schema>>;
  readonly $defs: Readonly<Record<string, Schema>>;
}

const PROGRAMS = {
  apiServer: "kube-apiserver",
  controllerManager: "kube-controller-manager",
  scheduler: "kube-scheduler",
  kubelet: "kubelet",
  kubeProxy: "kube-proxy",
};
const CUSTOM_GROUPS = /^(bootkeel|gateway\.networking\.k8s\.io)/;

/** With the defaults, it takes every branch that renders a flag, a field or a kind. */
const EVERYTHING = {
  machines: [{ ...controller(1), address: ["192.0.2.11", "2001:db8::11"], taints: ["example.test/kept:NoSchedule"] }],
  network: { podCIDR: ["10.244.0.0/16", "fd00:1::/56"], serviceCIDR: ["10.96.0.0/12", "fd00:2::/112"] },
  controlPlane: { vip: "192.0.2.10" },
  security: {
    oidc: { issuerURL: "https://id.example.test", clientID: "id", groupsClaim: "groups", requiredClaims: { a: "b" } },
  },
  components: {
    apiServer: { flags: { "api-audiences": "other" } },
    scheduler: { flags: { "authorization-always-allow-paths": "/metrics" } },
  },
  operator: {},
  addons: {
    ...Object.fromEntries(["ingress", "storage", "metricsServer", "console"].map((name) => [name, true])),
    loadBalancer: { addresses: ["192.0.2.200-192.0.2.220"] },
    prometheus: { volume: "20Gi" },
    grafana: { adminPassword: { env: "PATH" } },
  },
};

function referenceFor(program: string, version: string): Reference {
  return JSON.parse(readFileSync(join(FOLDER, `${program}-${minorOf(version)}.json`), "utf8"));
}

function misfits({ kinds, $defs }: Reference, kind: string, documents: readonly unknown[]): string[] {
  if (!kinds[kind]) return [`there is no ${kind}`];
  const schema = z.fromJSONSchema({ ...kinds[kind], $defs } as z.core.JSONSchema.JSONSchema);
  const issues = documents.flatMap((document) => schema.safeParse(document).error?.issues ?? []);
  return [...new Set(issues.map(({ path, message }) => `${kind}: ${path.join(".")}: ${message}`))];
}

/** What has a kind and more than a name, wherever it is: in a file's text, a ConfigMap or an admission plugin's settings. */
function documentsIn(value: Json | undefined): JsonObject[] {
  if (typeof value === "string")
    return /^(apiVersion: |\{\s*"apiVersion")/.test(value) ? documentsIn(parse(value)) : [];
  if (typeof value !== "object" || value === null) return [];
  const isDocument = isJsonObject(value) && typeof value.apiVersion === "string" && value.kind && !value.name;
  return [...(isDocument ? [value] : []), ...Object.values(value).flatMap(documentsIn)];
}

function everythingIn(input: RenderInput): unknown[] {
  const files = renderMachines(input).flatMap(({ components }) => components.flatMap((component) => component.files));
  const texts = files.map(({ content }) => (typeof content === "string" ? content : content.reveal()));
  return [texts, renderManifests(input), builtinObjects(input)];
}

function cloudObjects(input: RenderInput): unknown[] {
  return CLOUD_TYPES.flatMap((type) => {
    const tokens = type === "digitalocean" && { tokens: { controllerManager: { env: "A" }, diskDriver: { env: "B" } } };
    const security = { serviceAccountIssuer: "https://issuer.example.test" };
    const { cluster } = settingOf(
      cloudFile(type, { controllerManager: true, diskDriver: true, ...tokens }, { security }),
    ).loaded;
    return builtinObjects({ ...input, cluster, values: { ...input.values, secret: () => Secret.of("token") } });
  });
}

describe.skipIf(FOLDER === "")("by the folder that BOOTKEEL_TEST_RELEASES must name", () => {
  describe.each(Object.entries(SERIES))("Kubernetes %s", (minor, { upstream }) => {
    let reference: Reference;
    let inputs: RenderInput[];
    let settings: RenderedSettings[];
    beforeAll(async () => {
      reference = referenceFor("kubernetes", minor);
      const kubernetes = { version: minor, source: "upstream" };
      const files = [{ controlPlane: { mode: "selfHosted" } }, EVERYTHING];
      inputs = await Promise.all(
        files.map(async (file) => ({
          ...(await renderInput({ ...file, kubernetes }, { real: true })),
          sharesKernel: file === EVERYTHING,
        })),
      );
      settings = inputs.map(settingsIn);
    });

    const wordsOf = (key: string): string[] => settings.flatMap(({ flags }) => flags[key] ?? []);
    const namesOf = (key: string): string[] => [...new Set(wordsOf(key).map((word) => word.replace(/^--|=.*/g, "")))];
    const itemsOf = (key: string, flag: string): string[] =>
      wordsOf(key).flatMap((word) => word.split(`--${flag}=`)[1]?.split(",") ?? []);

    test("has each flag and admission plugin, and has not deprecated it", () => {
      for (const [key, program] of Object.entries(PROGRAMS)) {
        expect(namesOf(key).length).toBeGreaterThan(1);
        expect(reference.flags[program], program).toEqual(expect.arrayContaining(namesOf(key)));
      }
      expect(reference.admissionPlugins).toEqual(
        expect.arrayContaining(itemsOf("apiServer", "enable-admission-plugins")),
      );
    });

    test("has the API version and each field of every object and configuration file", () => {
      const rendered = [...inputs.map(everythingIn), ...inputs.slice(0, 1).map(cloudObjects)];
      const documents = documentsIn(JSON.parse(JSON.stringify(rendered)));
      const kindOf = ({ apiVersion, kind }: JsonObject): string => `${apiVersion} ${kind}`;
      const kinds = [...new Set(documents.map(kindOf))].filter((kind) => !CUSTOM_GROUPS.test(kind));
      const expected = "Kubelet KubeProxy Authentication Admission Encryption PodSecurity".split(" ");
      for (const name of expected) expect(kinds.join()).toContain(` ${name}Configuration`);
      const ofKind = (kind: string): JsonObject[] => documents.filter((document) => kindOf(document) === kind);
      expect(kinds.flatMap((kind) => misfits(reference, kind, ofKind(kind)))).toEqual([]);
    });

    test("has just the fields that a user may give the kubelet and kube-proxy", () => {
      for (const [kind, fields] of [
        ["kubelet.config.k8s.io/v1beta1 KubeletConfiguration", KUBELET_FIELDS],
        ["kubeproxy.config.k8s.io/v1alpha1 KubeProxyConfiguration", KUBE_PROXY_FIELDS],
      ] as const) {
        const leaves = ({ $ref = "" }: Schema, path: string[]): string[] => {
          const properties = fields.has(path.join("."))
            ? undefined
            : reference.$defs[$ref.slice("#/$defs/".length)]?.properties;
          return properties
            ? Object.entries(properties).flatMap(([key, inner]) => leaves(inner, [...path, key]))
            : [path.join(".")];
        };
        const allowed = [...fields].filter(([, { since = minor }]) => compareVersions(since, minor) <= 0);
        const known = leaves(reference.kinds[kind] ?? {}, []).sort();
        // The reference of a later minor is from before its release.
        const isFinal = compareVersions(minor, FIELDS_KNOWN_THROUGH) <= 0;
        expect(allowed.map(([name]) => name).sort()).toEqual(isFinal ? known : expect.arrayContaining(known));
      }
    });

    test("goes with an etcd that has each flag and feature gate", () => {
      const { flags, gates } = referenceFor("etcd", upstream.etcd);
      expect(flags.etcd).toEqual(expect.arrayContaining(["data-dir", ...namesOf("etcd")]));
      expect(gates).toEqual(expect.arrayContaining(itemsOf("etcd", "feature-gates").map((gate) => gate.split("=")[0])));
    });

    test("goes with a containerd that has each field", () => {
      const files = settings.flatMap(({ files }) => files.containerd).map((text) => parseToml(text));
      expect(misfits(referenceFor("containerd", upstream.containerd), "config.toml", files)).toEqual([]);
    });
  });

  test("a field, a type or an API version that the release lacks is named", () => {
    const reference = referenceFor("kubernetes", "1.32");
    const pod = { spec: { hostnameOverride: "a", containers: [{ name: 1 }] } };
    expect(misfits(reference, "v1 Pod", [pod]).join("\n")).toMatch(/containers\.0\.name.*\n.*hostnameOverride/);
    expect(misfits(reference, "apiserver.config.k8s.io/v1 AuthenticationConfiguration", [])).toHaveLength(1);
    expect(referenceFor("etcd", "3.7").flags.etcd).not.toContain("experimental-initial-corrupt-check");
  });
});
