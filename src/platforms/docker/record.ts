import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../base/files.ts";

const VERSION = 1;

/** The engine that a cluster was made on. */
export interface EngineRecord {
  readonly url: string;
  /** What its host calls itself. */
  readonly name: string;
}

function fileIn(stateDirectory: string): string {
  return join(stateDirectory, "docker.json");
}

export async function recordEngine(stateDirectory: string, engine: EngineRecord): Promise<void> {
  const file = fileIn(stateDirectory);
  if ((await readIfPresent(file)) !== undefined) return;
  await mkdir(stateDirectory, { recursive: true });
  await replaceFile(file, `${JSON.stringify({ version: VERSION, ...engine }, null, 2)}\n`);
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
  const made = parse(text, file);
  const now = await current();
  if (now.url === made.url && now.name === made.name) return;
  throw new BootkeelError("docker.other-engine", "the cluster was made on another engine", {
    evidence: [`Made on ${made.name} (${made.url})`, `docker now reaches ${now.name} (${now.url})`],
    fix: `Switch back, or name the engine in platform.docker.host or context. If it is gone for good, delete ${file}.`,
  });
}

function parse(text: string, where: string): EngineRecord {
  let record: EngineRecord & { readonly version: number };
  try {
    record = { ...JSON.parse(text) };
  } catch {
    const fix = "Put it back as it was, or delete it.";
    throw new BootkeelError("docker.damaged-record", "it is not the JSON that Bootkeel wrote", { where, fix });
  }
  if (record.version <= VERSION) return record;
  throw new BootkeelError("docker.too-new", "a newer Bootkeel wrote it", { where, fix: "Upgrade Bootkeel." });
}
