import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { OS_NAMES } from "../../src/config/first-boot.ts";
import { CLOUD_TYPES, type CloudType } from "../../src/config/platforms/index.ts";
import { baseFiles, type Files, resourceFiles, searchFiles } from "../../src/platforms/cloud/files.ts";
import type { Model } from "../../src/platforms/cloud/model.ts";
import { CLOUDS } from "../../src/platforms/clouds.ts";
import { cloudFile, modelFor, OWN_IMAGES, OWN_NETWORKS, REGISTRIES } from "../harness/cloud.ts";
import { overridesFor } from "../harness/cloud-mocks.ts";
import { type Traits, WIRING } from "../harness/cloud-wiring.ts";
import { Command, scratchDirectory } from "../harness/index.ts";
import { tofuEnvironment } from "../harness/tofu.ts";

/** Text that would end a run if OpenTofu evaluated it. */
// biome-ignore lint/suspicious/noTemplateCurlyInString: it is OpenTofu's syntax
const AWKWARD = '${file("/none")} %{ if } $${a} $$${b} %%{c} \\ $';

function variantsOf(type: CloudType): Record<string, readonly [JsonObject, Traits]> {
  const droplets = type === "digitalocean";
  const system = (name: string): JsonObject => {
    const unpublished = (type === "azure" && name === "fedora-coreos") || (droplets && /core|flat/.test(name));
    return { machineDefaults: { os: { name }, instance: { image: unpublished ? OWN_IMAGES[type] : null } } };
  };
  const pool = (settings: JsonObject): JsonObject => ({
    pools: [{ name: "prod-pool", role: "worker", count: 2, ...settings }],
  });
  const tokens = droplets ? { tokens: { controllerManager: { env: "A" }, diskDriver: { env: "B" } } } : {};
  const groups = !droplets;
  const security = { serviceAccountIssuer: "https://issuer.example.test" };
  return {
    ...Object.fromEntries(
      OS_NAMES.map((name) => [name, [cloudFile(type, {}, system(name)), { groups: groups && /core|flat/.test(name) }]]),
    ),
    ...(!droplets && {
      spot: [
        cloudFile(
          type,
          {},
          pool({ instance: { spot: true, disk: { sizeGiB: 100, iops: type === "azure" ? null : 4000 } } }),
        ),
        { groups, spot: true },
      ],
      scales: [
        cloudFile(type, type === "aws" ? { autoscaler: true } : {}, {
          ...pool({ min: 1, max: 5 }),
          security,
        }),
        { groups },
      ],
      pulls: [
        cloudFile(type, { pullFrom: [REGISTRIES[type]], private: true, diskDriver: type === "gcp" }, { security }),
        { groups, private: true, pulls: true },
      ],
      arm64: [cloudFile(type, {}, { machineDefaults: { os: { architecture: "arm64" } } }), { groups, arm: true }],
    }),
    private: [
      cloudFile(type, { private: true, network: { ipv6: true }, allow: { ssh: "192.0.2.0/24" } }),
      { groups, private: true },
    ],
    own: [cloudFile(type, { network: OWN_NETWORKS[type] }), { groups, own: true }],
    options: [
      cloudFile(
        type,
        {
          network: { ipv6: true },
          dns: { zone: "example.test" },
          allow: { api: "192.0.2.0/24" },
          tags: { note: /aws|azure/.test(type) ? AWKWARD : "plain" },
          controllerManager: true,
          diskDriver: true,
          ...tokens,
        },
        { security },
      ),
      { groups: type === "aws", dns: true, components: true },
    ],
  };
}

/** The arguments that conda-forge's old DigitalOcean provider lacks. Each is in the documentation of the pinned one. */
const NEWER_ARGUMENTS = { digitalocean_loadbalancer: ["type", "network", "firewall"] };

function forOldProvider(files: Files): Files {
  const copy = structuredClone(files) as Record<
    string,
    { resource?: Record<string, Record<string, Record<string, unknown>>> }
  >;
  for (const [type, names] of Object.entries(NEWER_ARGUMENTS)) {
    for (const body of Object.values(copy["main.tf.json"]?.resource?.[type] ?? {}))
      for (const name of names) delete body[name];
  }
  return copy as Files;
}

describe.each(CLOUD_TYPES)("%s", (type) => {
  const cloud = CLOUDS[type];
  const root = scratchDirectory(type);
  const variants = Object.entries(variantsOf(type));
  let env: NodeJS.ProcessEnv;
  const tofu = (...args: string[]): Promise<string> =>
    new Command(["unshare", "--net", "tofu", ...args, "-no-color"], {
      cwd: root,
      env: { ...env, HOME: root },
    }).succeeds();
  const write = (path: string, content: unknown): void => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), typeof content === "string" ? content : JSON.stringify(content, null, 1));
  };

  // A provider takes seconds to start, so each variant is a module of one configuration.
  beforeAll(async () => {
    env = await tofuEnvironment(type);
    const models = await Promise.all(variants.map(([, [file]]) => modelFor(file)));
    const base = baseFiles(cloud, models[0] as Model, { provider: {} });
    const modules: Record<string, Files> = Object.fromEntries(
      variants.map(([name], index) => [name, forOldProvider(resourceFiles(cloud, models[index] as Model))]),
    );
    const [overrides, assertions]: [string[], string[]] = [[], []];
    for (const [name, [, traits]] of variants) {
      const main = modules[name]?.["main.tf.json"] ?? {};
      overrides.push(...overridesFor(name, main, JSON.stringify(modules[name])));
      const conditions = WIRING[type](traits);
      if (name === "options" && type === "aws")
        conditions.push(`base64encode(@aws_vpc.main.tags.note) == "${btoa(AWKWARD)}"`);
      const value = conditions.map((text) => `\${${text.replaceAll("@", "").replaceAll("$out", "local.out")}}`);
      const { output } = modules[name]?.["outputs.tf.json"] ?? {};
      const out = (output as { bootkeel: { value: JsonObject } }).bootkeel.value;
      modules[name] = { ...modules[name], "checks.tf.json": { locals: { out }, output: { checks: { value } } } };
      for (const [index, text] of conditions.entries()) {
        assertions.push(
          `assert {\n condition = module.${name}.checks[${index}]\n error_message = ${JSON.stringify(`${name}: ${text}`)}\n}`,
        );
      }
    }
    // The old provider has no data source for all tags.
    if (type !== "digitalocean") modules.search = searchFiles(cloud, models[0] as Model);
    for (const [name, files] of Object.entries(modules)) {
      for (const [file, document] of Object.entries({ ...files, "versions.tf.json": base["versions.tf.json"] }))
        write(`${name}/${file}`, document);
    }
    for (const [file, document] of Object.entries(base)) write(file, document);
    write("main.tf.json", {
      module: Object.fromEntries(Object.keys(modules).map((name) => [name, { source: `./${name}` }])),
    });
    write(
      "wiring.tftest.hcl",
      [`mock_provider "${cloud.provider.name}" {}`, ...overrides, 'run "wiring" {', ...assertions, "}"].join("\n"),
    );
    await tofu("init");
  });

  test("the real provider accepts every variant, and warns of nothing", async () => {
    expect(await tofu("validate")).toMatch(/^Success! The configuration is valid\.\s*$/);
  });

  test("with the provider mocked, each variant is wired as it should be", async () => {
    expect(await tofu("test")).toContain("1 passed, 0 failed");
  });
});
