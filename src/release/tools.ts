import { execFile } from "node:child_process";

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
