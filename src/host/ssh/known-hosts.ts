import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import type { Endpoint } from "./endpoint.ts";

type Pin = Endpoint["pin"];

export function knownHostsFile(stateDirectory: string): string {
  return join(stateDirectory, "known_hosts");
}

/** With the empty ones, so that they keep their numbers. */
function linesOf(file: string): string[] {
  return existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
}

/** The `type base64` of a plain known_hosts line; nothing for comments, authorities and revocations. */
function keyOf(line: string): string | undefined {
  const [, type, base64] = /^\s*[^\s#@]\S*\s+(\S+)\s+(\S+)/.exec(line) ?? [];
  return base64 && `${type} ${base64}`;
}

/** A key is a row of fields, each after its length, and the first is the key's type. */
function isWholeKey(key = ""): boolean {
  const [type = "", base64 = ""] = key.split(" ");
  const bytes = Buffer.from(base64, "base64");
  let [at, fields] = [0, 0];
  for (; at + 4 <= bytes.length; fields++) at += 4 + bytes.readUInt32BE(at);
  return at === bytes.length && fields >= 2 && bytes.toString("latin1", 4, 4 + type.length) === type;
}

/** Every login checks the whole file, which may have thousands of lines. */
const soundLines = new Set<string>();

function isSound(line: string): boolean {
  if (soundLines.has(line) || /^\s*(#[^\0\uFFFD]*)?$/.test(line)) return true;
  if (!isWholeKey(keyOf(line.replace(/^@\S+/, "")))) return false;
  soundLines.add(line);
  return true;
}

/** A pin that cannot be read would otherwise count as none, and any key would be taken in its place. */
export function checkPins(file: string): void {
  const bad = linesOf(file).findIndex((line) => !isSound(line));
  if (bad < 0) return;
  throw new BootkeelError("ssh.known-hosts-damaged", `the pinned host keys are damaged at ${file}:${bad + 1}`, {
    fix: "Put the file back from version control. Or delete that line, and the machine's key is pinned anew at the next contact.",
  });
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
  return keyOf(linesOf(file)[number - 1] ?? "");
}

export function findKey(files: readonly string[], wanted: string): string | undefined {
  return files
    .flatMap(linesOf)
    .map(keyOf)
    .find((key) => key && fingerprint(key) === wanted);
}

/** Synchronous, so that connections opening at once cannot lose each other's lines. */
function replacePin({ file, name }: Pin, added: readonly string[]): void {
  const lines = [...linesOf(file).filter((line) => line && !line.startsWith(`${name} `)), ...added].sort();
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
