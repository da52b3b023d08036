import type { Command, OptionValues } from "commander";
import { BadInput, type BootkeelError } from "../base/errors.ts";
import type { Session } from "./session.ts";

export const EXIT = { done: 0, failed: 1, badInput: 2, changesPending: 3 } as const;

/** A command that does something. `run` imports its work when it runs, so that `--help` stays quick. */
export interface Action<Options = OptionValues> {
  /** With its arguments: `ssh <machine> [command...]`. */
  readonly usage: string;
  readonly summary: string;
  /** More for its own `--help`. */
  readonly details?: string;
  /**
   * Flags as commander takes them, and their help. One that ends in `...` may be given again (`--to <name>...`),
   * and one whose help ends in `(required)` must be given.
   */
  readonly options?: Readonly<Record<string, string>>;
  /** Each a command line and what it does. */
  readonly examples: readonly (readonly [line: string, effect: string])[];
  /** Resolves to the exit status, or to nothing for 0. */
  run(session: Session, options: Options, args: readonly string[]): Promise<number | undefined> | Promise<void>;
}

/** Such as `backup`, which holds `create` and `restore`. */
export interface Group {
  readonly usage: string;
  readonly summary: string;
  readonly commands: readonly Action[];
}

export type Runner = (action: Action, command: Command) => Promise<void>;

export function usageError(message: string, fix: string): BootkeelError {
  return new BadInput("usage.invalid", message, { fix });
}

export function repeatable(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

export function register(parent: Command, definition: Action | Group, runner: Runner): void {
  const command = parent.command(definition.usage).summary(definition.summary);
  if ("commands" in definition) {
    command.description(definition.summary);
    command.addHelpText("after", examplesText(definition.commands.flatMap(({ examples }) => examples.slice(0, 1))));
    for (const action of definition.commands) register(command, action, runner);
    return;
  }
  command.description(`${definition.summary}.${definition.details ? ` ${definition.details}` : ""}`);
  for (const [flags, help] of Object.entries(definition.options ?? {})) {
    if (flags.endsWith("...")) command.option(flags.slice(0, -3), `${help}; may be given again`, repeatable);
    else if (help.endsWith("(required)")) command.requiredOption(flags, help);
    else command.option(flags, help);
  }
  command.addHelpText("after", examplesText(definition.examples)).action(() => runner(definition, command));
}

export function examplesText(examples: Action["examples"]): string {
  return `\nExamples:\n${examples.map(([line, effect]) => `  # ${effect}\n  ${line}`).join("\n\n")}`;
}
