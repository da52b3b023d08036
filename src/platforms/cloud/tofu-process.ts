import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { jsonObjectIn } from "../../base/json.ts";

/** The parts of OpenTofu's machine-readable output that Bootkeel reads. */
export interface Message {
  readonly type?: string;
  readonly diagnostic?: {
    readonly severity: string;
    readonly summary: string;
    readonly detail?: string;
    readonly address?: string;
    readonly range?: { readonly filename: string; readonly start: { readonly line: number } };
  };
  readonly change?: { readonly resource: { readonly addr: string }; readonly action: string; readonly reason?: string };
  readonly hook?: {
    readonly resource: { readonly addr: string };
    readonly action?: string;
    readonly id_value?: string;
  };
  readonly outputs?: Readonly<Record<string, { readonly action?: string; readonly value?: unknown }>>;
}

export interface Invocation {
  readonly program: string;
  readonly args: readonly string[];
  /** By name. Each run gets a folder of its own, so runs cannot overwrite each other's files. */
  readonly files: Readonly<Record<string, string | Buffer>>;
  readonly env: NodeJS.ProcessEnv;
  readonly onMessage?: (message: Message) => void;
  /**
   * It makes resources, and so runs to its end even if Bootkeel is interrupted or killed. Any signal has the provider
   * cancel its open requests. The cloud may make the resource all the same, and then no state knows of it.
   */
  readonly finishes?: boolean;
  /** Runs whatever the outcome, while the folder is still there. */
  readonly collect?: (folder: string) => Promise<void>;
}

/**
 * Standard input closes when Bootkeel is done with the run, or is killed. OpenTofu then gets the signal `$1`. It must
 * not lose its folder, or die of a closed pipe, before it has saved its state.
 */
const RELAY = `exec 3<&0; cd "$0" || exit; mkfifo out; signal=$1; shift
(read -r _ <&3; kill -"$signal" $$) >/dev/null 2>&1 &
(cat; exec >/dev/null 2>&1; cat; read -r _ <&3; rm -rf "$0") <out &
exec "$@" </dev/null >out 2>&1 3<&-`;
const MOST_EVIDENCE = 24;

/** Runs OpenTofu to its end, and gives its lines. It has a session of its own, so Ctrl-C reaches it only from here. */
export async function runTofu(invocation: Invocation, { signal, emit }: Task): Promise<string[]> {
  const { program, args, files, env, onMessage, finishes, collect } = invocation;
  signal.throwIfAborted();
  const directory = mkdtempSync(join(tmpdir(), "bootkeel-tofu-"));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  const child = spawn("/bin/sh", ["-c", RELAY, directory, finishes ? "0" : "TERM", program, ...args], {
    env: { ...process.env, TF_IN_AUTOMATION: "1", TF_INPUT: "0", CHECKPOINT_DISABLE: "1", ...env },
    detached: true,
  });
  const interrupt = (): void => {
    const message =
      "OpenTofu finishes first, even if you quit, so that it records all that the cloud makes. " +
      `If it is stuck, \`kill ${child.pid}\` stops it.`;
    if (finishes) emit({ type: "notice", message });
    else child.kill("SIGINT");
  };
  signal.addEventListener("abort", interrupt);
  const [lines, complaints]: [string[], string[]] = [[], []];
  child.stderr.resume();
  createInterface({ input: child.stdout }).on("line", (line) => {
    lines.push(line);
    const message = messageIn(line);
    const { severity, summary, detail = "", address, range } = message?.diagnostic ?? {};
    const place = address ?? (range && `${basename(range.filename)}:${range.start.line}`);
    if (severity === "error") complaints.push(place ? `${place}: ${summary}` : String(summary), ...detail.split("\n"));
    if (message) onMessage?.(message);
  });
  // Node.js closes a child's input at its exit, which would remove the folder too early.
  const input = child.stdin;
  Object.assign(child, { stdin: null });
  try {
    await once(child, "close");
    await collect?.(directory);
  } finally {
    signal.removeEventListener("abort", interrupt);
    input.destroy();
  }
  if (child.exitCode === 0) return lines;
  signal.throwIfAborted();
  const evidence = (complaints.length > 0 ? complaints : lines.filter((line) => !messageIn(line))).filter((line) =>
    line.trim(),
  );
  throw new BootkeelError("cloud.tofu-failed", `OpenTofu's ${args[0]} failed`, {
    evidence: evidence.slice(0, MOST_EVIDENCE),
    fix: fixFor(evidence.join("\n")),
  });
}

function messageIn(line: string): Message | undefined {
  // The last line of a program that was killed may be cut short.
  return line.startsWith('{"@') ? (jsonObjectIn(line) as Message | undefined) : undefined;
}

function fixFor(complaint: string): string {
  if (/state lock/i.test(complaint))
    return "Another run is changing this infrastructure, or one that was interrupted is still finishing. Wait for it.";
  if (/credential|unauthori[sz]ed|authenticat|ExpiredToken/i.test(complaint)) {
    return "Log in as you would for the cloud's own command. Bootkeel passes its environment on to OpenTofu.";
  }
  if (/already ?exists|\.Duplicate\b/i.test(complaint)) {
    return "A run that was cut short may have made that without recording it. If so, delete it in the cloud, and run the command again.";
  }
  return "Mend the cause and run the command again: it carries on from what has been made.";
}
