import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { sha256 } from "../../src/base/digest.ts";
import { cacheDirectory } from "../../src/base/directories.ts";
import { hasCode } from "../../src/base/errors.ts";
import { quietTask } from "../../src/base/events.ts";
import { exclusively } from "../../src/release/exclusive.ts";

/** Installs programs for tests from conda-forge, once, and gives their `bin` folder. */
export async function condaPrograms(...packages: readonly string[]): Promise<string> {
  const prefix = join(cacheDirectory(), "test-programs", sha256(packages.join()).slice(0, 12));
  const complete = join(prefix, "complete");
  // Test files that run side by side may want the same programs.
  await exclusively(`${prefix}.lock`, quietTask.signal, async () => {
    if (existsSync(complete)) return;
    await promisify(execFile)("micromamba", [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      prefix,
      "--override-channels",
      "--channel",
      "conda-forge",
      ...packages,
    ]).catch((error: unknown) => {
      throw hasCode(error, "ENOENT") ? new Error(`Install micromamba, which fetches ${packages.join(", ")}.`) : error;
    });
    await writeFile(complete, "");
  });
  return join(prefix, "bin");
}
