import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { Host, RunOptions, RunResult } from "../host/host.ts";

/** The machine that this runs on, as root. */
export function localHost(label: string): Host {
  return {
    label,
    run,
    dial: async (address, port) => connect({ host: address, port, noDelay: true }),
    interactive: () => Promise.reject(new TypeError("there is no terminal here")),
    close: async () => {},
  };
}

/** The script may hold keys, so it goes by way of a private folder in memory and not as an argument. */
async function run(script: string, { signal, stdin, stdout }: RunOptions = {}): Promise<RunResult> {
  const folder = await mkdtemp("/run/bootkeel-script-");
  try {
    await writeFile(join(folder, "script"), script);
    const child = spawn("/bin/sh", [join(folder, "script")], { signal, cwd: "/" });
    // A script that ends without reading its input reports the reason itself.
    child.stdin.on("error", () => {});
    if (typeof stdin === "function") pipeline(stdin(), child.stdin).catch(() => {});
    else child.stdin.end(stdin);
    const [[code], output, stderr] = await Promise.all([
      once(child, "close") as Promise<[number | null]>,
      stdout ? pipeline(child.stdout, stdout).then(() => "") : text(child.stdout),
      text(child.stderr),
    ]);
    return { code: code ?? 1, stdout: output, stderr };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
