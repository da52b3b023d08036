import { BadInput, type BootkeelError } from "../../base/errors.ts";
import { CA_NAMES, type CaName, isCaName } from "../../config/scalars.ts";

export const TARGETS = ["certificates", "ca", "service-account", "encryption", "admin", "all", "resume"] as const;

export type RotateTarget =
  | { readonly what: Exclude<(typeof TARGETS)[number], "ca"> }
  /** Without names, every CA. */
  | { readonly what: "ca"; readonly names?: readonly CaName[] };

export function targetOf(word: string, names: readonly string[]): RotateTarget {
  const what = TARGETS.find((target) => target === word);
  if (!what) throw usage(`${word} cannot be rotated`, `Choose one of ${TARGETS.join(", ")}.`);
  if (what !== "ca" && names.length > 0) throw usage(`rotate ${what} takes no names`, "Rotate one thing at a time.");
  const unknown = names.find((name) => !isCaName(name));
  if (unknown) throw usage(`there is no CA named ${unknown}`, `The CAs are ${CA_NAMES.join(", ")}.`);
  return what === "ca" ? { what, names: CA_NAMES.filter((name) => names.includes(name)) } : { what };
}

function usage(message: string, fix: string): BootkeelError {
  return new BadInput("usage.bad-argument", message, { fix });
}
