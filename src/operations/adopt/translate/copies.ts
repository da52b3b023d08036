import { posix } from "node:path";
import type { JsonObject } from "../../../base/json.ts";
import type { Secret } from "../../../base/secret.ts";

/** Files from the machines that go in a folder beside the cluster file, since any of them may hold a secret. */
export class Copies {
  readonly #folder: string;
  readonly #byPath = new Map<string, Secret>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** By their paths from the cluster file's folder. */
  get files(): ReadonlyMap<string, Secret> {
    return this.#byPath;
  }

  /** Gives the cluster file's reference to it. Files with the same name and content share a copy. */
  add(pathOnMachine: string, content: Secret): JsonObject {
    const name = posix.basename(pathOnMachine).replace(/^\.|[^\w.-]/g, "_");
    for (let number = 1; ; number++) {
      const file = `${this.#folder}/${number > 1 ? `${number}-` : ""}${name}`;
      if ((this.#byPath.get(file) ?? content).digest !== content.digest) continue;
      this.#byPath.set(file, content);
      return { file };
    }
  }
}
