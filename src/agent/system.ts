import { chmod, mkdir, open, writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { BootkeelError, hasCode, messageOf } from "../base/errors.ts";
import { viaDraft } from "../base/files.ts";
import { runLocal } from "../base/process.ts";
import { pidsScript } from "../engine/machine/scripts.ts";

/** Runs a program and gives its output. */
export type Exec = (command: readonly [string, ...string[]], input?: string, timeoutMs?: number) => Promise<string>;

export const exec: Exec = async ([program, ...args], stdin, timeoutMs = 60_000) => {
  const line = [program, ...args].join(" ");
  const failure = (said: string, fix?: string): BootkeelError =>
    new BootkeelError("agent.command-failed", `${line} failed`, { evidence: said.split("\n").slice(0, 6), fix });
  const { code, stdout, stderr } = await runLocal(program, args, { stdin, timeoutMs }).catch((error: unknown) => {
    throw failure(messageOf(error), hasCode(error, "ENOENT") ? `Install ${program} on this machine.` : undefined);
  });
  if (code !== 0) throw failure(stderr.trim() || `Command failed: ${line}`);
  return stdout;
};

export async function processesNamed(name: string): Promise<number[]> {
  return (await exec(["sh"], pidsScript(name))).match(/\d+/g)?.map(Number) ?? [];
}

/** Each as its family and name, such as `ip kube-proxy`. */
export async function nftTables(run: Exec): Promise<string[]> {
  return (await run(["nft", "list", "tables"])).match(/(?<=^table ).*/gm) ?? [];
}

/**
 * After a power cut the file holds the old text or the new, never a part. Unlike the one in base/files.ts, it serves a
 * single writer that may be killed at any moment: its one draft is reused, and the mode holds whatever the umask.
 */
export async function replaceFile(path: string, text: string | Buffer, mode = 0o644): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  // The kubelet ignores names that start with a dot, so it never reads a manifest half written.
  const draft = `${dirname(path)}/.${basename(path)}.draft`;
  const write = (): Promise<void> => writeFile(draft, text, { mode, flush: true }).then(() => chmod(draft, mode));
  await viaDraft(path, write, draft);
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}
