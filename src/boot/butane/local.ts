import { join, relative, sep } from "node:path";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { badSnippet } from "../ignition/parse.ts";

export interface SnippetSource {
  /** How errors name it. */
  readonly origin: string;
  /** Where its local paths start. None may lead out of it, and without it there may be none. */
  readonly directory?: string;
}

/** Runs `read` on the local path that a snippet names. */
export function withLocal<T>(local: Json | undefined, source: SnippetSource, read: (path: string) => T): T {
  const { origin, directory } = source;
  if (directory === undefined) throw badSnippet(origin, "it may not name local files", "Give their content inline.");
  const fix = `Give a path inside ${directory}.`;
  if (typeof local !== "string") throw badSnippet(origin, "a local path is missing, or is not text", fix);
  const path = join(directory, local);
  if (relative(directory, path).split(sep)[0] === "..") throw badSnippet(origin, `${local} leaves its folder`, fix);
  try {
    return read(path);
  } catch (error) {
    if (error instanceof BootkeelError) throw error;
    throw badSnippet(origin, `${local} cannot be read: ${messageOf(error)}`, fix, "config.missing-file");
  }
}
