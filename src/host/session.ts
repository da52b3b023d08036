import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import type { Secret } from "../base/secret.ts";
import { ANSWER_MS, beginUpload, deadline } from "./deadline.ts";
import { envelope, Frame } from "./framing.ts";
import type { RunOptions, RunResult } from "./host.ts";

export type Outcome =
  | { readonly kind: "finished"; readonly result: RunResult }
  /** The script was cut off, so part of it may have run. */
  | { readonly kind: "lost" }
  | { readonly kind: "hung"; readonly started: boolean; readonly ms: number }
  | { readonly kind: "wrong-password" }
  | { readonly kind: "not-started"; readonly sshFailed: boolean; readonly said: string };

/** Runs one script in the process that `shell` starts for a command line on the machine. `options.stdout` is ended only if the script finishes. */
export async function runSession(
  shell: (command: string) => ChildProcessWithoutNullStreams,
  script: string,
  sudoPassword: Secret | undefined,
  options: RunOptions,
): Promise<Outcome> {
  const { command, payload, marker, prompt } = envelope(script, sudoPassword !== undefined);
  const child = shell(command);
  const [out, err] = [new Frame(marker), new Frame(marker)];
  const [stdout, stderr]: [Buffer[], Buffer[]] = [[], []];
  const failed = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, failed.signal]) : failed.signal;
  const fail = (error: unknown): void => failed.abort(error);
  const send = (): void => sendInput(child.stdin, payload, options.stdin, fail);
  let prompts = 0;
  let overdue: Outcome | undefined;
  let upload: ReturnType<typeof beginUpload> | undefined;
  const allow = (ms: number, started: boolean): ReturnType<typeof deadline> =>
    deadline(ms, () => {
      overdue = { kind: "hung", started, ms };
      failed.abort();
    });
  let limit = allow(ANSWER_MS, false);

  // A script may end without reading all of its input.
  child.stdin.on("error", () => {});
  options.stdout?.on("error", fail);
  child.stdout.on("data", (chunk: Buffer) => {
    const wasOpen = out.opened;
    const bytes = out.push(chunk);
    if (out.opened && !wasOpen) {
      limit.cancel();
      if (options.timeoutMs !== undefined) limit = allow(options.timeoutMs, true);
      if (typeof options.stdin === "function" && !options.stdout) upload = beginUpload();
      // The script waits until sudo is through, or sudo would try its lines as passwords.
      if (sudoPassword) send();
    }
    if (bytes.length === 0) return;
    if (!options.stdout) stdout.push(bytes);
    else if (!options.stdout.write(bytes)) {
      child.stdout.pause();
      options.stdout.once("drain", () => child.stdout.resume());
    }
  });
  child.stderr.on("data", (chunk: Buffer) => {
    stderr.push(err.push(chunk));
    if (!sudoPassword || err.before.split(prompt).length - 1 <= prompts) return;
    if (++prompts === 1) child.stdin.write(`${sudoPassword.reveal()}\n`);
    else child.stdin.end();
  });
  if (!sudoPassword) send();

  try {
    await once(child, "close", { signal });
  } catch (error) {
    child.kill();
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
    if (overdue) return overdue;
    throw signal.aborted ? signal.reason : error;
  } finally {
    limit.cancel();
    upload?.end();
    options.stdout?.off("error", fail);
  }

  const status = /^(\d+);/.exec(out.after)?.[1];
  if (status !== undefined) {
    if (options.stdout && options.stdout !== process.stdout) await finished(options.stdout.end(), { readable: false });
    const text = (chunks: Buffer[]): string => Buffer.concat(chunks).toString();
    return { kind: "finished", result: { code: Number(status), stdout: text(stdout), stderr: text(stderr) } };
  }
  if (out.opened) return { kind: "lost" };
  if (prompts > 1 || (prompts === 1 && err.before.includes("incorrect password"))) return { kind: "wrong-password" };
  const said = `${out.before}\n${err.before.replaceAll(prompt, "")}`;
  return { kind: "not-started", sshFailed: child.exitCode === 255, said };
}

function sendInput(sink: Writable, payload: Buffer, input: RunOptions["stdin"], fail: (error: unknown) => void): void {
  sink.write(payload);
  if (typeof input !== "function") {
    sink.end(input);
    return;
  }
  try {
    const source = input();
    sink.on("close", () => source.destroy());
    source.on("error", fail).pipe(sink);
  } catch (error) {
    fail(error);
  }
}
