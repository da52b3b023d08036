import { sha256 } from "../../base/digest.ts";
import type { Secret } from "../../base/secret.ts";
import type { CaName } from "../../config/cluster.ts";
import type { Credentials, KeyPair, LeafRequest } from "../../pki/credentials.ts";
import type { ComponentName, MachineFile } from "../machine-config.ts";
import type { PairPaths } from "../paths.ts";

export function file(path: string, content: string | Secret): MachineFile {
  return { path, content, mode: typeof content === "string" ? 0o644 : 0o600 };
}

export function passive(original: MachineFile): MachineFile {
  return { ...original, passive: true };
}

export function clientLeaf(id: string, ca: CaName, commonName: string, group?: string): LeafRequest {
  return { id, ca, commonName, ...(group && { organizations: [group] }), usages: ["client"] };
}

export function serverLeaf(id: string, ca: CaName, commonName: string, names: readonly string[]): LeafRequest {
  return { id, ca, commonName, names: [...new Set(names)], usages: ["server"] };
}

export function pairFiles(credentials: Credentials, leaf: string, paths: PairPaths): [MachineFile, MachineFile] {
  return filesOf(credentials.leaf(leaf), paths);
}

export function filesOf({ cert, key }: KeyPair, paths: PairPaths): [MachineFile, MachineFile] {
  return [file(paths.cert, cert), file(paths.key, key)];
}

export function toJson(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

// Machines share their large files, which are then hashed once.
const digests = new WeakMap<MachineFile, string>();

export function digestOf(entry: MachineFile): string {
  const digest =
    digests.get(entry) ?? (typeof entry.content === "string" ? sha256(entry.content) : entry.content.digest);
  digests.set(entry, digest);
  return digest;
}

/** `definition` is the unit or pod, before the revision is put into it. */
export function revisionOf(name: ComponentName, files: readonly MachineFile[], definition: unknown): string {
  const active = files.filter((entry) => !entry.passive).map((entry) => [entry.path, entry.mode, digestOf(entry)]);
  return sha256(JSON.stringify([name, active, definition])).slice(0, 16);
}
