import { messageOf } from "../base/errors.ts";
import { type LocalOptions, runLocal } from "../base/process.ts";

export interface ToolResult {
  readonly ok: boolean;
  readonly stdout: string;
  /** The end of what it printed, with credentials in URLs removed. */
  readonly lastLines: readonly string[];
}

type ToolOptions = Pick<LocalOptions, "env" | "stdin"> & { readonly signal: AbortSignal };

/** Runs one of this computer's own programs. Failure is a result, since each caller explains it differently. */
export async function runTool(command: string, args: readonly string[], options: ToolOptions): Promise<ToolResult> {
  const { signal, env, stdin } = options;
  const { code, stdout, stderr } = await runLocal(command, args, { signal, stdin, env: { LC_ALL: "C", ...env } }).catch(
    (error: unknown) => {
      signal.throwIfAborted();
      return { code: 1, stdout: "", stderr: messageOf(error) };
    },
  );
  const said = stderr.trim() || stdout.trim() || (code === 0 ? "" : `Command failed: ${[command, ...args].join(" ")}`);
  return { ok: code === 0, stdout, lastLines: withoutCredentials(said).split("\n").slice(-8) };
}

export function withoutCredentials(text: string): string {
  return text.replace(/\/\/[^/\s]*@/g, "//");
}
