import { existsSync } from "node:fs";
import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { sha256 } from "../../base/digest.ts";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent } from "../../base/files.ts";
import { jsonObjectIn } from "../../base/json.ts";
import { CHECKPOINTS, checkpointPaths, type Hostable, staticPaths } from "../../render/self-hosting/names.ts";
import { replaceFile } from "../system.ts";
import { type PodSpec, standaloneSpec, vitalName } from "./pod.ts";
import type { VolumeCopy } from "./volumes.ts";

const FORMAT = "bootkeel/checkpoint-format";
const PARENT = "bootkeel/checkpoint-of";
const DIGEST = "bootkeel/checkpoint-digest";

export interface Checkpoint {
  /** The uid of the pod that it was made from. */
  readonly parent: string;
  readonly digest: string;
  readonly spec: PodSpec;
}

export interface Draft extends Checkpoint {
  readonly volumes: readonly VolumeCopy[];
}

/** The checkpoints on this machine's disk. `apply` changes them too, so nothing is remembered. */
export class Store {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  async keys(): Promise<string[]> {
    return (await readdir(this.#root + CHECKPOINTS)).filter((name) => name.includes("_"));
  }

  /** Pods of one template give the same digest, for as long as what they mount stays the same. */
  draft(key: string, parent: string, spec: PodSpec, volumes: readonly VolumeCopy[], address: string): Draft {
    const specWith = (folderOf: (volume: string) => string): PodSpec =>
      standaloneSpec(spec, { address, vital: vitalName(key), folderOf });
    const digest = sha256(JSON.stringify([specWith(String), volumes])).slice(0, 16);
    return { parent, digest, volumes, spec: specWith((volume) => join(this.#paths(key).folder, digest, volume)) };
  }

  /** One that is damaged counts as missing, and is made again. */
  async read(key: string): Promise<Checkpoint | undefined> {
    const { saved } = this.#paths(key);
    const pod = jsonObjectIn((await readIfPresent(saved)) ?? "") as Manifest | undefined;
    const { [FORMAT]: format, [PARENT]: parent, [DIGEST]: digest } = pod?.metadata?.annotations ?? {};
    if (format !== undefined && format !== "1") {
      throw new BootkeelError("agent.checkpoint-version", `${saved} has format ${format}; this agent reads format 1`, {
        fix: "Run `bootkeel apply` with the Bootkeel that wrote it.",
      });
    }
    return parent && digest && pod?.spec?.containers ? { parent, digest, spec: pod.spec } : undefined;
  }

  /** The volumes are whole before the manifest names them, and the old ones go only once it does. */
  async save(key: string, { parent, digest, spec, volumes }: Draft): Promise<void> {
    const { folder, saved } = this.#paths(key);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const { name, files } of volumes) {
      await mkdir(join(folder, digest, name), { recursive: true });
      for (const { path, base64, mode } of files) {
        await replaceFile(join(folder, digest, name, path), Buffer.from(base64, "base64"), mode);
      }
    }
    const [namespace, workload] = key.split("_");
    // It has none of its parent's labels, so that no Service or controller takes it for one of theirs.
    const annotations = { [FORMAT]: "1", [PARENT]: parent, [DIGEST]: digest };
    const metadata = { name: `checkpoint-${workload}`, namespace, annotations };
    await replaceFile(saved, JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata, spec }), 0o600);
    for (const name of await readdir(folder)) {
      const path = join(folder, name);
      if (name !== digest && path !== saved) await rm(path, { recursive: true, force: true });
    }
  }

  isRunning(key: string): boolean {
    return existsSync(this.#paths(key).running);
  }

  /** Also mends a running copy that differs from the checkpoint. */
  async run(key: string): Promise<void> {
    const { saved, running } = this.#paths(key);
    await copy(saved, running);
  }

  retire(key: string): Promise<void> {
    return rm(this.#paths(key).running, { force: true });
  }

  drop(key: string): Promise<void> {
    return rm(this.#paths(key).folder, { recursive: true, force: true });
  }

  isStatic(name: Hostable): boolean {
    return existsSync(staticPaths(name, this.#root).manifest);
  }

  /** Whether there was a static pod to bring back. */
  unpark(name: Hostable): Promise<boolean> {
    const { parked, manifest } = staticPaths(name, this.#root);
    return copy(parked, manifest);
  }

  #paths(key: string): ReturnType<typeof checkpointPaths> {
    return checkpointPaths(key, this.#root);
  }
}

type Manifest = { readonly metadata?: { readonly annotations?: Record<string, string> }; readonly spec?: PodSpec };

async function copy(from: string, to: string): Promise<boolean> {
  const text = await readIfPresent(from);
  if (text === undefined || text === (await readIfPresent(to))) return false;
  await replaceFile(to, text, 0o600);
  return true;
}
