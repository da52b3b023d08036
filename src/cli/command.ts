import type { Command, OptionValues } from "commander";
import { BadInput, type BootkeelError } from "../base/errors.ts";
import type { Session } from "./session.ts";

export const EXIT = { done: 0, failed: 1, badInput: 2, changesPending: 3 } as const;

type Flags = Readonly<Record<string, string>>;

type CamelCase<Text> = Text extends `${infer Head}-${infer Rest}` ? `${Head}${Capitalize<CamelCase<Rest>>}` : Text;

/** What commander makes of each flag: `--allow-remove <machine>...` gives the list `allowRemove`. */
type OptionsOf<Given extends Flags> = {
  [Flag in keyof Given as `${Flag & string} ` extends `--${infer Name} ${string}` ? CamelCase<Name> : never]:
    | (Flag extends `${string}...` ? string[] : Flag extends `${string}>` ? string : boolean)
    | (Given[Flag] extends `${string}(required)` ? never : undefined);
};

/** A command that does something. `run` imports its work when it runs, so that `--help` stays quick. */
export interface Action<Given extends Flags = Flags, Options = OptionValues> {
  /** With its arguments: `ssh <machine> [command...]`. */
  readonly usage: string;
  readonly summary: string;
  /** More for its own `--help`. */
  readonly details?: string;
  /**
   * Flags as commander takes them, and their help. One that ends in `...` may be given again (`--to <name>...`),
   * and one whose help ends in `(required)` must be given.
   */
  readonly options?: Given;
  /** Each a command line and what it does. */
  readonly examples: readonly (readonly [line: string, effect: string])[];
  /** Resolves to the exit status, or to nothing for 0. */
  run(session: Session, options: Options, args: readonly string[]): Promise<number | undefined> | Promise<void>;
}

/** Gives `run` the type of the command's own flags. */
export function action<const Given extends Flags>(definition: Action<Given, OptionsOf<Given>>): Action {
  return definition as Action;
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
    for (const each of definition.commands) register(command, each, runner);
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
