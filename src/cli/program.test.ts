import type { Command } from "commander";
import { expect, test } from "vitest";
import { createProgram } from "./program.ts";

function withDescendants(command: Command): Command[] {
  return [command, ...command.commands.flatMap(withDescendants)];
}

function pathOf(command: Command): string {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}

test("every command's help offers --json and has an example of that command", () => {
  for (const command of withDescendants(createProgram(async () => {}))) {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const [usage, examples] = help.split("\nExamples:\n");
    expect(usage, pathOf(command)).toContain("--json");
    expect(examples, pathOf(command)).toContain(pathOf(command));
  }
});
