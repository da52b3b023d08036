import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../base/files.ts";
import { openStored, type StoredFormat } from "../../base/stored.ts";

const FORMAT: StoredFormat = {
  name: "docker.json",
  codes: { damaged: "docker.damaged-record", newer: "docker.too-new" },
  fields: { url: "string", name: "string" },
  fix: "Put it back as it was, or check that docker reaches the cluster's engine and delete it.",
};

/** The engine that a cluster was made on. */
export interface EngineRecord {
  readonly url: string;
  /** What its host calls itself. */
  readonly name: string;
}

function fileIn(stateDirectory: string): string {
  return join(stateDirectory, FORMAT.name);
}

export async function recordEngine(stateDirectory: string, engine: EngineRecord): Promise<void> {
  const file = fileIn(stateDirectory);
  if ((await readIfPresent(file)) !== undefined) return;
  await mkdir(stateDirectory, { recursive: true });
  await replaceFile(file, `${JSON.stringify({ version: 1, ...engine }, null, 2)}\n`);
}

export function forgetEngine(stateDirectory: string): Promise<void> {
  return rm(fileIn(stateDirectory), { force: true });
}

/**
 * For an engine that holds nothing of the cluster. After `docker context use`, that would pass for a cluster whose
 * machines are gone: `apply` would make empty ones, and `destroy` would delete the keys of those that still run.
 */
export async function refuseOtherEngine(stateDirectory: string, current: () => Promise<EngineRecord>): Promise<void> {
  const file = fileIn(stateDirectory);
  const text = await readIfPresent(file);
  if (text === undefined) return;
  const made = openStored<EngineRecord>(text, FORMAT, file);
  const now = await current();
  if (now.url === made.url && now.name === made.name) return;
  throw new BootkeelError("docker.other-engine", "the cluster was made on another engine", {
    evidence: [`Made on ${made.name} (${made.url})`, `docker now reaches ${now.name} (${now.url})`],
    fix: `Switch back, or name the engine in platform.docker.host or context. If it is gone for good, delete ${file}.`,
  });
}
