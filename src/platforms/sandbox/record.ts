import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../base/digest.ts";
import { dataDirectory } from "../../base/directories.ts";
import { BootkeelError } from "../../base/errors.ts";
import { jsonObjectIn } from "../../base/json.ts";
import { openStored, type StoredFormat } from "../../base/stored.ts";
import type { SandboxSettings } from "../../config/cluster.ts";

const FORMAT: StoredFormat = {
  name: "sandbox.json",
  codes: { damaged: "sandbox.damaged", newer: "sandbox.too-new" },
  fields: { ports: "object" },
  fix: "Put it back as it was, or delete it and remove the sandbox with `bootkeel destroy`.",
};

/** Below the kernel's ephemeral ports and Kubernetes' node ports. */
export const PORTS = { first: 20000, count: 10000 };

/** Where one cluster's hosts are kept on this computer. */
export interface Sandbox {
  readonly id: string;
  /** The hosts' disks and the SSH key. It outlasts a restart of this computer. */
  readonly directory: string;
  /** runc's state and the network namespace. It is root's, and does not outlast a restart. */
  readonly runtime: string;
}

export interface SandboxHost {
  readonly name: string;
  /** Ports are published from the first. */
  readonly addresses: readonly string[];
  /** Published on this computer's loopback, besides SSH's. */
  readonly ports: readonly number[];
  /** Those that the file publishes there, on ports of its choosing. */
  readonly published?: SandboxSettings["ports"];
  readonly memoryMiB: number;
}

export interface SandboxRecord {
  readonly version: number;
  readonly stateDirectory?: string;
  /** Loopback ports, by `machine:port`. */
  readonly ports: Readonly<Record<string, number>>;
  /** By machine: what its relay of the file's `ports` was started with. */
  readonly published?: Readonly<Record<string, string>>;
}

function sandboxesDirectory(): string {
  return join(dataDirectory(), "sandboxes");
}

function sandboxNamed(id: string): Sandbox {
  return { id, directory: join(sandboxesDirectory(), id), runtime: `/run/bootkeel-sandbox-${id}` };
}

export function listSandboxes(): Sandbox[] {
  const names = existsSync(sandboxesDirectory()) ? readdirSync(sandboxesDirectory()) : [];
  return names.filter((name) => /^[0-9a-f]{12}$/.test(name)).map(sandboxNamed);
}

/** By the cluster's id; failing that by its state folder's path, so that losing the folder strands no hosts. */
export function findSandbox(clusterId: string, stateDirectory: string): Sandbox {
  const own = sandboxNamed(sha256(clusterId).slice(0, 12));
  if (existsSync(own.directory)) return own;
  return listSandboxes().find((other) => readAnyRecord(other)?.stateDirectory === stateDirectory) ?? own;
}

export function keyFile(sandbox: Sandbox): string {
  return join(sandbox.directory, "id_ed25519");
}

export function hostDirectory(sandbox: Sandbox, name: string): string {
  return join(sandbox.directory, "hosts", name);
}

function recordText(sandbox: Sandbox): string {
  const file = join(sandbox.directory, FORMAT.name);
  return existsSync(file) ? readFileSync(file, "utf8") : JSON.stringify({ version: 1, ports: {} });
}

/** Undefined if it is damaged, which must not stand in the way of other sandboxes. */
function readAnyRecord(sandbox: Sandbox): SandboxRecord | undefined {
  return jsonObjectIn(recordText(sandbox)) as SandboxRecord | undefined;
}

export function readRecord(sandbox: Sandbox): SandboxRecord {
  return openStored(recordText(sandbox), FORMAT, join(sandbox.directory, FORMAT.name));
}

export function updateRecord(sandbox: Sandbox, changes: Partial<SandboxRecord>): void {
  const file = join(sandbox.directory, FORMAT.name);
  mkdirSync(sandbox.directory, { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.new`, `${JSON.stringify({ ...readRecord(sandbox), ...changes }, null, 2)}\n`, { flush: true });
  renameSync(`${file}.new`, file);
}

/** The ports that something on this computer listens on. */
export function listeningPorts(protocol: "tcp" | "udp" = "tcp"): Set<number> {
  const tables = [`/proc/net/${protocol}`, `/proc/net/${protocol}6`]
    .filter(existsSync)
    .map((file) => readFileSync(file, "utf8"));
  const listeners = tables
    .join("")
    .matchAll(new RegExp(`^ *\\d+: \\w+:(\\w{4}) \\S+ ${protocol === "tcp" ? "0A" : "07"} `, "gm"));
  return new Set([...listeners].map(([, hex]) => Number.parseInt(String(hex), 16)));
}

export function recordedPort(sandbox: Sandbox, name: string, port: number): number | undefined {
  return readRecord(sandbox).ports[`${name}:${port}`];
}

/** The loopback port that a host's port is, or would be, published on. */
export function publishedPort(sandbox: Sandbox, name: string, port: number): number {
  const recorded = recordedPort(sandbox, name, port);
  if (recorded) return recorded;
  const promised = listSandboxes().flatMap((other) => Object.values(readAnyRecord(other)?.ports ?? {}));
  const taken = new Set([...listeningPorts(), ...promised]);
  const start = Number.parseInt(sha256(`${sandbox.id}/${name}:${port}`).slice(0, 8), 16);
  for (let step = 0; step < PORTS.count; step++) {
    const candidate = PORTS.first + ((start + step) % PORTS.count);
    if (!taken.has(candidate)) return candidate;
  }
  throw new BootkeelError("sandbox.port-taken", `all ${PORTS.count} loopback ports from ${PORTS.first} are in use`);
}

export function reservePort(sandbox: Sandbox, name: string, port: number): number {
  const published = publishedPort(sandbox, name, port);
  if (recordedPort(sandbox, name, port) === undefined) {
    updateRecord(sandbox, { ports: { ...readRecord(sandbox).ports, [`${name}:${port}`]: published } });
  }
  return published;
}
