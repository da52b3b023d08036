import type { Command } from "commander";
import { BadInput, BootkeelError } from "../base/errors.ts";
import type { Task } from "../base/events.ts";
import { hasTerminal } from "../base/process.ts";
import type { LoadOptions } from "../config/load.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import type { Plan } from "../engine/step.ts";
import type { CommonOptions } from "../operations/session/types.ts";
import type { Progress } from "./display/progress.ts";
import { columnsOf, type Paint, paintFor, wrapped } from "./display/style.ts";
import { ask } from "./prompt.ts";

interface GlobalOptions {
  readonly file?: readonly string[];
  readonly state?: string;
  readonly locked?: boolean;
  readonly json?: boolean;
  readonly yes?: boolean;
  readonly verbose?: boolean;
}

/** One run of one command: the options that every command takes, and its ways to speak to the user. */
export interface Session {
  readonly program: Command;
  readonly files: readonly [string, ...string[]];
  /** What every operation takes: `--state`, `--locked`, the signal and the progress display. */
  readonly common: CommonOptions;
  readonly json: boolean;
  readonly yes: boolean;
  readonly verbose: boolean;
  /** Aborted by Ctrl-C. Its events are shown as progress. */
  readonly task: Task;
  /** Reads the cluster files and reports their warnings. */
  load(options?: LoadOptions): Promise<LoadedCluster>;
  /** Prints the command's result on standard output: `value` with `--json`, and otherwise the text. */
  result(value: unknown, text: (paint: Paint) => string): void;
  /** Shows on standard error what is about to happen, such as a plan. */
  show(text: (paint: Paint) => string): void;
  /** Returns only if the user agrees, as with `--yes`, so that no caller can overlook a no. `unchanged` is what a no is told. */
  confirm(question: string, unchanged?: string): Promise<true>;
  /** An operation's `confirm`, which shows what it is given as `text`, and asks. */
  asking<T>(question: string, text: (shown: T) => string, unchanged?: string): (shown: T) => Promise<true>;
  /** Shows a plan and asks whether to run it: an operation's `confirm`. */
  confirmPlan(plan: Plan): Promise<boolean>;
  /** Throws if `confirm` would have no terminal to ask on, so that a command can fail before any slow work. */
  requireConfirmable(): void;
}

export function openSession(program: Command, progress: Progress, signal: AbortSignal): Session {
  const options = program.opts<GlobalOptions>();
  const { json = false, yes = false, verbose = false } = options;
  const [first = "cluster.yaml", ...later] = options.file ?? [];
  const task: Task = { signal, emit: progress.emit };
  const print = (stream: NodeJS.WriteStream, text: string): void => {
    progress.pause();
    if (text !== "") stream.write(text.endsWith("\n") ? text : `${text}\n`);
  };
  const requireConfirmable = (): void => {
    if (yes || hasTerminal()) return;
    throw new BadInput("usage.needs-confirmation", "this command asks before it acts, and there is no terminal", {
      fix: "Add --yes to go ahead without being asked.",
    });
  };
  const session: Session = {
    program,
    files: [first, ...later],
    common: { stateDirectory: options.state, locked: options.locked, signal, onEvent: progress.emit },
    json,
    yes,
    verbose,
    task,
    requireConfirmable,
    async load(options) {
      const { loadCluster } = await import("../config/load.ts");
      const loaded = await loadCluster([first, ...later], options);
      for (const message of loaded.warnings) task.emit({ type: "warning", message });
      return loaded;
    },
    result(value, text) {
      print(process.stdout, json ? JSON.stringify(value, null, 2) : text(paintFor(process.stdout)));
    },
    show(text) {
      // With --json, standard error holds only JSON lines, unless a person has to read it and answer.
      if (json && yes) return;
      print(process.stderr, wrapped(text(paintFor(process.stderr)), columnsOf(process.stderr) ?? Infinity));
    },
    async confirm(question, unchanged = "nothing was changed") {
      signal.throwIfAborted();
      requireConfirmable();
      progress.pause();
      if (yes || /^y(es)?$/i.test(await ask(`${question} [y/N]`, signal))) return true;
      throw new BootkeelError("declined", unchanged);
    },
    asking: (question, text, unchanged) => (shown) => {
      session.show(() => text(shown));
      return session.confirm(question, unchanged);
    },
    async confirmPlan(plan) {
      const { planText } = await import("./display/plan.ts");
      session.show((paint) => `${planText(plan, paint, { verbose, columns: columnsOf(process.stderr) })}\n\n`);
      return session.confirm("Make these changes?");
    },
  };
  return session;
}
