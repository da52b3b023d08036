import { createHmac } from "node:crypto";
import * as z from "zod";
import { BootkeelError, tried } from "../base/errors.ts";
import { isJsonObject, type Json } from "../base/json.ts";
import { Secret } from "../base/secret.ts";
import { CA_NAMES } from "../config/cluster.ts";
import type { Pki } from "../pki/pki.ts";
import { type ClusterRecord, STATE_VERSION } from "./record.ts";

/** The state file. Everything but `secrets` can be read with no key. */
export interface StateFile {
  readonly version: 1 | typeof STATE_VERSION;
  readonly name: string;
  readonly clusterId: string;
  readonly generation: number;
  /** The starts of the latest earlier versions' MACs, newest first, with spaces between. */
  readonly ancestors?: string;
  readonly recipients: readonly string[];
  readonly record: ClusterRecord;
  /** `Pki`, with `{sha256}` in place of each secret. */
  readonly trust?: Json;
  /** The sealed `Vault`. */
  readonly secrets: string;
  /** An HMAC of all the rest. */
  readonly mac: string;
}

const rotating = z.object({ current: z.object({ key: z.object({ sha256: z.string() }) }) });

// The MAC vouches for the details. This catches damage while there is no key to check that with.
const outline = z.object({
  version: z.literal([1, STATE_VERSION]),
  name: z.string(),
  clusterId: z.string().regex(/^[\w-]+$/),
  generation: z.int().positive(),
  ancestors: z.string().optional(),
  recipients: z.array(z.string()).min(1),
  record: z.object({
    machines: z.array(z.object({ name: z.string(), address: z.string(), settings: z.object({}) })),
    podRanges: z.record(z.string(), z.array(z.string())),
  }),
  trust: z
    .object({
      authorities: z.record(z.enum(CA_NAMES), rotating),
      leaves: z.object({}),
      serviceAccount: rotating,
      encryption: rotating,
    })
    .optional(),
  secrets: z.string(),
  mac: z.string(),
});

export const RESTORE_STATE =
  "Restore the file from version control, or move it away and run `bootkeel state rebuild` to fetch a control-plane node's copy.";

export function parseStateFile(text: string, where: string): StateFile {
  const damaged = (problem: string): BootkeelError =>
    new BootkeelError("state.damaged", `the state file ${problem}`, { where, fix: RESTORE_STATE });
  const parsed: unknown = tried(() => JSON.parse(text));
  if (parsed === undefined) {
    throw damaged(/^<{7} /m.test(text) ? "holds an unfinished merge, and cannot be merged" : "is not valid JSON");
  }
  if (isJsonObject(parsed) && typeof parsed.version === "number" && parsed.version > STATE_VERSION) {
    const message = `the state has format ${parsed.version}, and this Bootkeel reads up to ${STATE_VERSION}`;
    throw new BootkeelError("state.too-new", message, { where, fix: "Upgrade Bootkeel." });
  }
  const [issue] = outline.safeParse(parsed).error?.issues ?? [];
  if (issue) throw damaged(`is damaged at ${issue.path.join(".") || "its top"}`);
  return parsed as StateFile;
}

export function formatStateFile(file: StateFile): string {
  return `${JSON.stringify(file, null, 2)}\n`;
}

/** Covers the data and not its spelling, so it survives a change of line endings. */
export function macOf(file: Omit<StateFile, "mac">, macKey: string): string {
  return createHmac("sha256", Buffer.from(macKey, "hex"))
    .update(canonical({ ...file, mac: undefined }))
    .digest("hex");
}

/** JSON with sorted keys. */
export function canonical(value: unknown): string {
  return JSON.stringify(value, (_key, member: unknown) =>
    isJsonObject(member) ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1))) : member,
  );
}

/** Parts the public from the secret, revealing nothing. */
export function splitPki(pki: Pki): { stored: Json; secrets: Secret[] } {
  const secrets: Secret[] = [];
  const text = JSON.stringify(pki, function (this: Record<string, unknown>, key: string, value: unknown) {
    const original = this[key];
    if (!(original instanceof Secret)) return value;
    secrets.push(original);
    return { sha256: original.digest };
  });
  return { stored: JSON.parse(text) as Json, secrets };
}

export function joinPki(stored: Json, read: (digest: string) => string): Pki {
  return JSON.parse(JSON.stringify(stored), (_key, value: unknown) => {
    const digest = isJsonObject(value) ? value.sha256 : undefined;
    return typeof digest === "string" ? new Secret(digest, () => read(digest)) : value;
  }) as Pki;
}
