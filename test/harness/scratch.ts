import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

let root: string | undefined;

export function repositoryFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** Bundles a TypeScript file of the repository into one that Node.js can run from anywhere. */
export function bundle(path: string, outfile: string): string {
  const banner = { js: "const require = process.getBuiltinModule;" };
  const loader = { ".sh": "text", ".tf": "text" } as const;
  const settings = { bundle: true, platform: "node", format: "esm", banner, loader } as const;
  buildSync({ ...settings, entryPoints: [repositoryFile(path)], outfile });
  return outfile;
}

/** This process's sandboxes are kept in the root too, and a reaper removes it all however the process ends. */
function startRoot(): string {
  // Not /tmp, which may be memory.
  const directory = mkdtempSync("/var/tmp/bootkeel-test-");
  process.env.XDG_DATA_HOME = join(directory, "data");
  const reaper = bundle("test/harness/reaper.ts", join(directory, "reaper.mjs"));
  const child = spawn("sh", ["-c", 'read -r _; exec "$@"', "reaper", process.execPath, reaper, directory], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  child.unref();
  (child.stdin as Socket).unref();
  return directory;
}

/** An empty folder that goes when this process ends. */
export function scratchDirectory(name: string): string {
  root ??= startRoot();
  return mkdtempSync(join(root, `${name}-`));
}
