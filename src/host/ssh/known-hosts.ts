import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Endpoint } from "./endpoint.ts";

type Pin = Endpoint["pin"];

export function knownHostsFile(stateDirectory: string): string {
  return join(stateDirectory, "known_hosts");
}

function linesOf(file: string): string[] {
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
}

/** The `type base64` of a plain known_hosts line; nothing for comments, authorities and revocations. */
function keyOf(line: string): string | undefined {
  const [, type, base64] = /^\s*[^\s#@]\S*\s+(\S+)\s+(\S+)/.exec(line) ?? [];
  return base64 && `${type} ${base64}`;
}

/** As ssh prints it: `SHA256:...`. */
export function fingerprint(key: string): string {
  const bytes = Buffer.from(key.split(" ")[1] ?? "", "base64");
  return `SHA256:${createHash("sha256").update(bytes).digest("base64").replace(/=+$/, "")}`;
}

export function pinnedKey({ file, name }: Pin): string | undefined {
  return keyOf(linesOf(file).find((line) => line.startsWith(`${name} `)) ?? "");
}

export function keyAtLine(file: string, number: number): string | undefined {
  return existsSync(file) ? keyOf(readFileSync(file, "utf8").split("\n")[number - 1] ?? "") : undefined;
}

export function findKey(files: readonly string[], wanted: string): string | undefined {
  return files
    .flatMap(linesOf)
    .map(keyOf)
    .find((key) => key && fingerprint(key) === wanted);
}

/** Synchronous, so that connections opening at once cannot lose each other's lines. */
function replacePin({ file, name }: Pin, added: readonly string[]): void {
  const lines = [...linesOf(file).filter((line) => !line.startsWith(`${name} `)), ...added].sort();
  const draft = `${file}.${process.pid}.new`;
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(draft, lines.map((line) => `${line}\n`).join(""), { flush: true });
  renameSync(draft, file);
}

export function pinKey(pin: Pin, key: string): void {
  replacePin(pin, [`${pin.name} ${key}`]);
}

export function forgetKey(pin: Pin): void {
  if (pinnedKey(pin)) replacePin(pin, []);
}
