#!/usr/bin/env node
import { CommanderError } from "commander";
import { BadInput, BootkeelError, hasCode } from "../base/errors.ts";
import { EXIT } from "./command.ts";
import { asBootkeelError, errorJson, errorText } from "./display/errors.ts";
import { progressFor } from "./display/progress.ts";
import { columnsOf, paintFor } from "./display/style.ts";
import { leadFor } from "./other-words.ts";
import { createProgram } from "./program.ts";
import { openSession } from "./session.ts";

const args = process.argv.slice(2);
// Read ahead of the parser, so that a usage error is JSON too.
const json = args.slice(0, args.includes("--") ? args.indexOf("--") : undefined).includes("--json");
const progress = progressFor(process.stderr, json);
const interruption = new AbortController();

function interrupt(): void {
  if (interruption.signal.aborted) process.exit(EXIT.failed);
  progress.emit({ type: "notice", message: "Stopping. Interrupt again to quit at once." });
  const fix = "Run the same command again to carry on from here.";
  interruption.abort(new BootkeelError("interrupted", "interrupted", { fix }));
}

function fail(thrown: unknown): void {
  progress.pause();
  // Work that was cut short fails in many ways, none of which is the cause.
  const error = asBootkeelError(interruption.signal.aborted ? interruption.signal.reason : thrown);
  const text = json
    ? JSON.stringify({ type: "error", ...errorJson(error) })
    : errorText(error, paintFor(process.stderr), columnsOf(process.stderr));
  process.stderr.write(`${text}\n`);
  process.exitCode = error.badInput ? EXIT.badInput : EXIT.failed;
}

function failUsage(error: CommanderError): void {
  if (error.exitCode === 0) return;
  process.exitCode = EXIT.badInput;
  if (error.code === "commander.help") return;
  const [message = "", ...hints] = error.message.replace(/^error: /, "").split("\n");
  const command = program.commands.find((candidate) => args.includes(candidate.name()));
  const [word = ""] = program.args;
  const lead = error.code === "commander.unknownCommand" ? leadFor(word) : undefined;
  const fix = lead ?? `For the usage, run: bootkeel ${command ? `${command.name()} ` : ""}--help`;
  // The parser goes by spelling, and finds `destroy` close to `restore` and `deploy`.
  const isSafe = (hint: string): boolean => !lead && (!hint.includes("destroy") || word.startsWith("des"));
  const evidence = hints.filter(isSafe).map((hint) => hint.replace(/^\((.*)\)$/, "$1"));
  fail(new BadInput("usage.invalid", message, { evidence, fix }));
}

const program = createProgram(async (action, command) => {
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  const session = openSession(program, progress, interruption.signal);
  process.exitCode = (await action.run(session, command.opts(), command.args)) ?? EXIT.done;
  progress.pause();
});

// A reader that has seen enough, such as `head`, must not stop a change halfway.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (!hasCode(error, "EPIPE")) throw error;
  });
}

process.on("uncaughtException", (error) => {
  fail(error);
  process.exit();
});

await program
  .parseAsync(args, { from: "user" })
  .catch((error: unknown) => (error instanceof CommanderError ? failUsage(error) : fail(error)));
