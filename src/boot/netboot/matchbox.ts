import { readdir } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { BadInput, type BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { readText } from "../../base/text.ts";
import { macAddress } from "../../config/schema/addresses.ts";
import { translate } from "../butane/translate.ts";
import { mergeParts } from "../ignition/merge.ts";
import { LOADERS } from "./scripts.ts";
import { renderTemplate } from "./template.ts";

export type Labels = Readonly<Record<string, string>>;

const fileName = z.string().regex(/^(?!.*\.\.)[^\\]*$/, "must stay inside the data folder");
const group = z.object({
  profile: fileName,
  selector: z.object({ mac: macAddress.optional() }).catchall(z.string()).nullish(),
  metadata: z.record(z.string(), z.custom<Json>()).nullish(),
});
const profile = z.object({
  boot: z
    .object({ kernel: z.string(), initrd: z.array(z.string()).default([]), args: z.array(z.string()).default([]) })
    .optional(),
  ignition_id: fileName.optional(),
  generic_id: fileName.optional(),
});

interface Match {
  readonly folder: string;
  readonly profile: string;
  readonly variables: JsonObject;
}

/** Each query key's first value. A MAC is put in its one spelling, or dropped if it is none. */
export function labelsOf(query: URLSearchParams): Labels {
  const entries = [...query].reverse().flatMap(([key, value]) => {
    if (key.toLowerCase() !== "mac") return [[key, value]];
    const mac = macAddress.safeParse(value).data;
    return mac ? [["mac", mac]] : [];
  });
  return Object.fromEntries(entries);
}

/** The group with the most selectors that all fit. Of two with as many, the one whose selectors sort last. */
export async function matchGroup(folder: string, url: URL): Promise<Match | undefined> {
  const labels = labelsOf(url.searchParams);
  const textOf = (pairs: string[][]): string =>
    pairs
      .map((pair) => pair.join("="))
      .sort()
      .join();
  const [best] = (await readGroups(folder))
    .map((each) => ({ ...each, pairs: Object.entries(each.selector ?? {}) }))
    .filter(({ pairs }) => pairs.every(([key, value]) => labels[key] === value))
    .sort((a, b) => b.pairs.length - a.pairs.length || (textOf(a.pairs) < textOf(b.pairs) ? 1 : -1));
  if (!best) return undefined;
  const variables = {
    ...best.metadata,
    ...Object.fromEntries(best.pairs.map(([key, value]) => [key.toLowerCase(), value])),
    request: { query: labels, raw_query: url.search.slice(1) },
  };
  return { folder, profile: best.profile, variables };
}

/** What a data folder has for one request. Files are read anew each time, as Matchbox does. */
export async function matchedText({ folder, variables, ...match }: Match, path: string): Promise<string | undefined> {
  if (path === "/metadata") return environmentLines(variables);
  const { boot, ignition_id, generic_id } = await readJson(join(folder, "profiles", `${match.profile}.json`), profile);
  const rendered = (file: string): Promise<string> => reading(file, (text) => renderTemplate(text, variables));
  if (path === "/generic") return generic_id ? rendered(join(folder, "generic", generic_id)) : undefined;
  if (path !== "/ignition") return boot && LOADERS[path]?.boot(boot);
  if (!ignition_id) return undefined;
  const origin = join(folder, "ignition", ignition_id);
  if (/\.(ign|ignition)$/.test(origin)) return reading(origin, (text) => text);
  const config = await translate(await rendered(origin), { origin });
  return JSON.stringify(mergeParts([{ origin, config }]));
}

export async function readGroups(folder: string): Promise<z.output<typeof group>[]> {
  const names = await readdir(join(folder, "groups")).catch((error: unknown) => {
    throw unreadable(folder, error);
  });
  const files = names.filter((name) => name.endsWith(".json"));
  return Promise.all(files.map((name) => readJson(join(folder, "groups", name), group)));
}

function readJson<T>(path: string, schema: z.ZodType<T>): Promise<T> {
  return reading(path, (text) => {
    const parsed = schema.safeParse(JSON.parse(text));
    if (parsed.success) return parsed.data;
    throw new Error(parsed.error.issues.map((issue) => `${issue.path.join(".")} ${issue.message}`).join("; "));
  });
}

async function reading<T>(path: string, use: (text: string) => T): Promise<T> {
  try {
    return use(await readText(path));
  } catch (error) {
    throw hasCode(error, "config.encoding", "config.not-text") ? error : unreadable(path, error);
  }
}

function unreadable(where: string, error: unknown): BootkeelError {
  const fix = hasCode(error, "matchbox.template") ? (error as BootkeelError).fix : "Correct the Matchbox data folder.";
  return new BadInput("matchbox.unreadable", messageOf(error), { where, fix });
}

/** `KEY=value` lines. Nested keys are joined with `_`; lists, and what would make a line of its own, are left out. */
export function environmentLines(variables: JsonObject, prefix = ""): string {
  const lines = Object.entries(variables).map(([key, value]) => {
    if (isJsonObject(value)) return environmentLines(value, `${prefix}${key}_`);
    const line = `${(prefix + key).toUpperCase()}=${value}`;
    return typeof value === "object" || value === undefined || /[\r\n]/.test(line) ? "" : `${line}\n`;
  });
  return lines.join("");
}
