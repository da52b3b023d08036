import { BootkeelError } from "../../../base/errors.ts";
import type { Json } from "../../../base/json.ts";
import type { Path } from "../../../config/problem.ts";

/** A value for the cluster file. */
export interface Setting {
  readonly kind: "setting";
  readonly path: Path;
  readonly value: Json;
  readonly comment?: string;
  /** Present if it turns off a default of Bootkeel's: how to have that default. */
  readonly tighten?: string;
  /** The cluster rests on it, so it cannot be left out if the file's checks refuse it. */
  readonly essential?: boolean;
}

export type Finding =
  | Setting
  /** It would be lost, and the takeover waits until the user has accepted that or dealt with it. */
  | { readonly kind: "unresolved"; readonly text: string }
  /** It will be different, in a way that should break nothing. */
  | { readonly kind: "note"; readonly text: string }
  /** The takeover would do damage, whatever the user accepts. */
  | { readonly kind: "refusal"; readonly error: BootkeelError };

export type Findings = Iterable<Finding>;

/** A path as text has dots between its keys. */
export function setting(path: Path | string, value: Json, comment?: string): Setting {
  return { kind: "setting", path: typeof path === "string" ? path.split(".") : path, value, comment };
}

export function essential(path: Path | string, value: Json, comment?: string): Setting {
  return { ...setting(path, value, comment), essential: true };
}

export function loosened(path: Path | string, value: Json, comment: string, tighten: string): Setting {
  return { ...setting(path, value, comment), tighten };
}

export function unresolved(text: string): Finding {
  return { kind: "unresolved", text };
}

export function note(text: string): Finding {
  return { kind: "note", text };
}

export function refusal(where: string | undefined, message: string, fix: string, code = "adopt.unsupported"): Finding {
  return { kind: "refusal", error: new BootkeelError(code, message, { where, fix }) };
}

export function isSetting(finding: Finding): finding is Setting {
  return finding.kind === "setting";
}

/** The first few names, for a sentence. */
export function some(names: readonly string[]): string {
  return names.length > 6 ? `${names.slice(0, 5).join(", ")} and ${names.length - 5} more` : names.join(", ");
}
