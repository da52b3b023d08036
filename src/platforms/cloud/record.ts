import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { BootkeelError } from "../../base/errors.ts";
import { replaceFile } from "../../base/files.ts";
import { jsonObjectIn } from "../../base/json.ts";
import { storedError } from "../../base/stored.ts";
import { OUTPUT, OUTPUTS_VERSION } from "./files.ts";
import { ignoreWorkingFiles } from "./local-state.ts";
import type { GroupIdentity, Model, Outputs } from "./model.ts";
import { withoutTokens } from "./tokens.ts";

/** Format 2 has the same fields, and withholds the pools' tokens. */
const VERSION = 2;
const FILE = "made.json";
const FORMAT = {
  name: FILE,
  codes: { damaged: "cloud.unreadable", newer: "cloud.too-new" },
  fix: "Restore it from your version control, or move it away and run `bootkeel state rebuild`.",
};

export type KnownOutputs = Outputs & {
  readonly zones: Readonly<Record<string, string>>;
  readonly groups?: readonly GroupIdentity[];
};

/** What Bootkeel last asked OpenTofu for, and what came of it. The model is saved before anything is made. */
export interface InfrastructureRecord {
  readonly model: Model;
  readonly outputs?: KnownOutputs;
  /** The addresses of the machines and groups that an unfinished run was deleting. */
  readonly leaving?: readonly string[];
  /** The machines that it was making anew. */
  readonly remaking?: readonly string[];
  /** `tofu destroy` has finished, so an empty state is no sign of a lost one. */
  readonly destroyed?: boolean;
}

export function readInfrastructureRecord(directory: string): InfrastructureRecord | undefined {
  const file = join(directory, FILE);
  if (!existsSync(file)) return undefined;
  const found = jsonObjectIn(readFileSync(file, "utf8"));
  if (Number.isInteger(found?.version) && Number(found?.version) > VERSION) throw storedError("newer", FORMAT, file);
  if (!stored.safeParse(found).success) throw storedError("damaged", FORMAT, file);
  const { version: _, ...made } = found as unknown as InfrastructureRecord & { version: number };
  return made;
}

export async function writeInfrastructureRecord(directory: string, made: InfrastructureRecord): Promise<void> {
  await ignoreWorkingFiles(directory);
  await replaceFile(join(directory, FILE), withoutTokens({ version: VERSION, ...made }), 0o600);
}

const texts = z.record(z.string(), z.string());
const words = z.array(z.string());
const address = z.union([z.ipv4(), z.ipv6()]);
/** A stopped instance has given its public address back. */
const ifAny = z.preprocess((value) => value || undefined, address.optional());
const group = z.object({
  pool: z.string(),
  generation: z.string(),
  intake: z.string().optional(),
  keys: words.optional(),
  zones: words,
});
const outputs = z.object({
  version: z.int(),
  prefix: z.string(),
  zones: texts,
  groups: z.array(group).optional(),
  instances: z.record(
    z.string(),
    z.object({ id: z.string(), providerID: z.string(), address, ipv6: ifAny, publicAddress: ifAny }),
  ),
  balancers: z.record(z.string(), z.string().regex(/^\w[\w.-]*$/)),
  facts: texts,
});

/** Of the model, only what readers rely on. */
const list = z.array(z.unknown());
const settings = z.object({ zones: list, network: z.object({}) });
const model = z.object({
  prefix: z.string(),
  settings,
  tiers: list,
  rules: list,
  balancers: list,
  instances: list,
  groups: list,
});
const optionalParts = z.object({ outputs, leaving: words, remaking: words, destroyed: z.boolean() }).partial();
const stored = optionalParts.extend({ version: z.literal([1, VERSION]), model });

/** Bootkeel's own output, in what `tofu output -json` prints. */
export function valueIn(printed: unknown): { version?: number; prefix?: string } | undefined {
  return (printed as Record<string, { value?: object } | undefined> | null)?.[OUTPUT]?.value;
}

export function parseOutputs(printed: unknown, prefix: string, where: string): KnownOutputs {
  const value = valueIn(printed);
  if ((value?.version ?? 0) > OUTPUTS_VERSION) throw storedError("newer", { ...FORMAT, name: "this" }, where);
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

/** The file that the user's own pipeline saves. */
export function readOutputs(file: string, prefix: string): KnownOutputs | undefined {
  if (!existsSync(file)) return undefined;
  const printed = jsonObjectIn(readFileSync(file, "utf8"));
  if (printed) return parseOutputs(printed, prefix, file);
  throw new BootkeelError("cloud.unreadable", "it cannot be read as JSON", {
    where: file,
    fix: "Save `tofu output -json` there.",
  });
}
