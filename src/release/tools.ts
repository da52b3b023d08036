import { execFile } from "node:child_process";
import { access, constants } from "node:fs/promises";
import { delimiter, join } from "node:path";

export interface ToolResult {
  readonly ok: boolean;
  readonly stdout: string;
  /** The end of what it printed, with credentials in URLs removed. */
  readonly lastLines: readonly string[];
}

interface ToolOptions {
  readonly signal: AbortSignal;
  readonly env?: Readonly<Record<string, string>>;
  readonly input?: Buffer;
}

/** Runs one of this computer's own programs. Failure is a result, since each caller explains it differently. */
export function runTool(command: string, args: readonly string[], options: ToolOptions): Promise<ToolResult> {
  const { signal, env, input } = options;
  return new Promise((resolve, reject) => {
    const settings = { signal, env: { ...process.env, LC_ALL: "C", ...env }, maxBuffer: 1 << 26 };
    const child = execFile(command, args, settings, (error, stdout, stderr) => {
      if (signal.aborted) return reject(signal.reason);
      const said = withoutCredentials(stderr.trim() || stdout.trim() || (error?.message ?? ""));
      resolve({ ok: !error, stdout, lastLines: said.split("\n").slice(-8) });
    });
    child.stdin?.on("error", () => {}).end(input);
  });
}

export function withoutCredentials(text: string): string {
  return text.replace(/\/\/[^/\s]*@/g, "//");
}

/** The first of these programs that is on PATH. */
export async function findTool(...names: readonly string[]): Promise<string | undefined> {
  const directories = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  for (const path of names.flatMap((name) => directories.map((directory) => join(directory, name)))) {
    const usable = await access(path, constants.X_OK).then(
      () => true,
      () => false,
    );
    if (usable) return path;
  }
  return undefined;
}
