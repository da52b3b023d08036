import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Host } from "../../src/host/host.ts";
import { scratchFolder } from "./trust.ts";

/**
 * A machine whose disk is a scratch folder, for scripts that only read: the paths in them and in `files` are moved
 * beneath it. `systemctl` prints `units`.
 */
export function folderHost(files: Readonly<Record<string, string>>, units = ""): Host {
  const root = scratchFolder();
  const moved = (text: string): string => text.replace(/(?<![\w*}])\/(var|etc|opt|run|proc)\//g, `${root}$&`);
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(root + path), { recursive: true });
    writeFileSync(root + path, moved(text));
  }
  return {
    label: "c1 (192.0.2.11)",
    async run(script) {
      const input = `systemctl() { echo "$UNITS"; }\n${moved(script)}`;
      const env = { PATH: process.env.PATH, UNITS: units };
      const { status, stdout, stderr } = spawnSync("sh", { input, env, encoding: "utf8" });
      return { code: status ?? 1, stdout: stdout.replaceAll(root, ""), stderr };
    },
    dial: () => Promise.reject(new Error("it has no network")),
    interactive: async () => 1,
    close: async () => {},
  };
}
