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

test("the help lists every command under a heading that says what it is for", () => {
  const program = createProgram(async () => {});
  const help = program.helpInformation();
  expect(help).toMatch(/^Make and change a cluster:\n {2}init .*\n {2}adopt .*\n {2}plan /m);
  expect(help).not.toMatch(/^Commands:/m);
  for (const command of program.commands) expect(help).toContain(`\n  ${command.name()} `);
});
