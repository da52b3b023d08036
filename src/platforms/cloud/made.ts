import { existsSync, readFileSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { replaceFile } from "../../base/files.ts";
import { OUTPUT, OUTPUTS_VERSION } from "./files.ts";
import type { Model, Outputs } from "./model.ts";

const VERSION = 1;
const FILE = "made.json";

export type KnownOutputs = Outputs & { readonly zones: Readonly<Record<string, string>> };

/** What Bootkeel last asked OpenTofu for, and what came of it. The model is saved before anything is made. */
export interface Made {
  readonly model: Model;
  readonly outputs?: KnownOutputs;
  /** The addresses of the machines and groups that an unfinished run was deleting. */
  readonly leaving?: readonly string[];
  /** `tofu destroy` has finished, so an empty state is no sign of a lost one. */
  readonly destroyed?: boolean;
}

export function readMade(directory: string): Made | undefined {
  const file = join(directory, FILE);
  if (!existsSync(file)) return undefined;
  const fix = "Restore it from your version control, or move it away and run `bootkeel state rebuild`.";
  const value = readJson(file, fix);
  if ((versioned.safeParse(value).data?.version ?? 0) > VERSION) throw tooNew(file);
  const { error } = record.safeParse(value);
  if (error) {
    throw new BootkeelError("cloud.unreadable", "the record of the infrastructure is damaged", {
      where: file,
      evidence: error.issues.map(({ path, message }) => `${path.join(".") || FILE}: ${message}`),
      fix,
    });
  }
  const { version: _, ...made } = value as Made & { version: number };
  return made;
}

export async function writeMade(directory: string, made: Made): Promise<void> {
  await mkdir(directory, { recursive: true });
  await writeFile(join(directory, ".gitignore"), "*.backup\n*.lock.info\n");
  await replaceFile(join(directory, FILE), `${JSON.stringify({ version: VERSION, ...made }, null, 2)}\n`, 0o600);
}

const texts = z.record(z.string(), z.string());
const address = z.union([z.ipv4(), z.ipv6()]);
/** A stopped instance has given its public address back. */
const ifAny = z.preprocess((value) => value || undefined, address.optional());
const outputs = z.object({
  version: z.int(),
  prefix: z.string(),
  zones: texts,
  instances: z.record(
    z.string(),
    z.object({ id: z.string(), providerID: z.string(), address, ipv6: ifAny, publicAddress: ifAny }),
  ),
  balancers: z.record(z.string(), z.string().regex(/^\w[\w.-]*$/)),
  facts: texts,
});

const versioned = z.object({ version: z.int() });
const shape = z.object({ type: z.string(), image: z.object({}), disk: z.object({}), userData: z.string() });
const objects = z.array(z.object({}));
const record = z.object({
  version: z.literal(VERSION),
  model: z.object({
    prefix: z.string(),
    settings: z.object({ zones: z.array(z.string()), network: z.object({}) }),
    tiers: z.array(z.string()),
    rules: objects,
    balancers: objects,
    instances: z.array(z.object({ name: z.string(), tier: z.string(), zone: z.string(), shape })),
    groups: z.array(z.object({ pool: z.object({ name: z.string(), count: z.int() }), generation: z.string(), shape })),
  }),
  outputs: outputs.optional(),
  leaving: z.array(z.string()).optional(),
  destroyed: z.boolean().optional(),
});

/** Reads what `tofu output -json` prints. */
export function parseOutputs(printed: unknown, prefix: string, where: string): KnownOutputs {
  const value = (printed as Record<string, { value?: { version?: number } } | undefined> | null)?.[OUTPUT]?.value;
  if ((value?.version ?? 0) > OUTPUTS_VERSION) throw tooNew(where);
  const parsed = outputs.safeParse(value);
  if (parsed.success && parsed.data.prefix === prefix) return parsed.data;
  const evidence = parsed.success
    ? [`They are of ${parsed.data.prefix}, and this cluster is ${prefix}.`]
    : parsed.error.issues.map(({ path, message }) => `${[OUTPUT, ...path].join(".")}: ${message}`);
  throw new BootkeelError("cloud.bad-outputs", "these are not the outputs of this cluster's infrastructure", {
    where,
    evidence,
    fix: "Apply the infra/ that `bootkeel render` writes with this state folder, and save `tofu output -json`.",
  });
}

export function readJson(file: string, fix: string): unknown {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch (error) {
    throw new BootkeelError("cloud.unreadable", `it cannot be read as JSON: ${messageOf(error)}`, { where: file, fix });
  }
}

function tooNew(where: string): BootkeelError {
  return new BootkeelError("cloud.too-new", "a newer Bootkeel wrote this", { where, fix: "Upgrade Bootkeel." });
}
