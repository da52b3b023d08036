import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { BootkeelError, hasCode, messageOf } from "../base/errors.ts";
import { pemPattern } from "../base/pem.ts";
import { Secret } from "../base/secret.ts";
import { readTextSync } from "../base/text.ts";
import type { LoadedCluster, UserValues } from "./loaded.ts";
import { inputError, type Path, pathText } from "./problem.ts";
import type { SecretSource, TextOrSecret } from "./scalars.ts";

/** A path of the cluster file as an absolute one: `~` is the home folder, and relative paths start beside the file. */
export function resolvePath(loaded: Pick<LoadedCluster, "directory">, path: string): string {
  return /^~(?:$|[/\\])/.test(path) ? join(homedir(), path.slice(1)) : resolve(loaded.directory, path);
}

/** Nothing is read until it is asked for, so a command needs only the secrets that it uses. */
export function readUserValues(
  loaded: Pick<LoadedCluster, "directory" | "locate"> & { readonly cluster: object },
): UserValues {
  const cache = new Map<string, string>();
  const placesOf = (source: SecretSource): Path[] => usesOf(JSON.stringify(source), loaded.cluster, []);
  const failure = (source: SecretSource, code: string, message: string, fix: string): BootkeelError => {
    const [path = []] = placesOf(source);
    return inputError(code, loaded.locate(path), `${pathText(path)} ${message}`.trimStart(), fix);
  };

  function read(source: SecretSource): string {
    if ("env" in source) {
      const value = process.env[source.env];
      if (value) return value;
      const message = `needs the environment variable ${source.env}, which is ${value === "" ? "empty" : "not set"}`;
      throw failure(source, "config.missing-variable", message, `Export ${source.env} and run the command again.`);
    }
    const file = resolvePath(loaded, source.file);
    try {
      const content = readTextSync(file);
      // An editor's final line break is no part of a password or URL, but is part of a file to be copied.
      const isCopied = placesOf(source).some((use) => use.at(-1) === "content");
      return isCopied ? content : content.replace(/^([^\r\n]*)\r?\n$/, "$1");
    } catch (error) {
      if (error instanceof BootkeelError) throw error;
      const cause = hasCode(error, "ENOENT") ? "does not exist" : `cannot be read: ${messageOf(error)}`;
      const fix = "Check the path. A relative one starts from the first cluster file's folder.";
      throw failure(source, "config.missing-file", `needs the file ${file}, which ${cause}`, fix);
    }
  }

  const text = (value: TextOrSecret): string => {
    if (typeof value === "string") return value;
    const key = JSON.stringify(value);
    const content = cache.get(key) ?? read(value);
    cache.set(key, content);
    return content;
  };
  const certificates = (value: TextOrSecret): string => {
    // The schema has checked what is written in place.
    if (typeof value === "string") return value;
    const blocks = text(value).match(pemPattern("CERTIFICATE", "TRUSTED CERTIFICATE"));
    if (blocks) return `${blocks.join("\n")}\n`;
    const message = `needs a PEM certificate, and ${"env" in value ? value.env : value.file} holds none`;
    throw failure(value, "config.bad-value", message, "Give text with -----BEGIN CERTIFICATE----- in it.");
  };
  return { text, certificates, secret: (value) => Secret.of(text(value)) };
}

function usesOf(reference: string, value: unknown, path: Path): Path[] {
  if (typeof value !== "object" || value === null) return [];
  if (("env" in value || "file" in value) && JSON.stringify(value) === reference) return [path];
  return Object.entries(value).flatMap(([key, child]) =>
    usesOf(reference, child, [...path, Array.isArray(value) ? Number(key) : key]),
  );
}
