import { BootkeelError } from "../base/errors.ts";

export function canAsk(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

export function cancelled(): BootkeelError {
  return new BootkeelError("cancelled", "cancelled: nothing more was changed");
}

/** One line from the terminal. Ctrl-C and Ctrl-D cancel. */
export async function ask(question: string, signal: AbortSignal): Promise<string> {
  const { createInterface } = await import("node:readline");
  const terminal = createInterface({ input: process.stdin, output: process.stderr, signal });
  try {
    return await new Promise((resolve, reject) => {
      terminal.once("close", () => reject(cancelled()));
      terminal.question(`${question} `, (answer) => resolve(answer.trim()));
    });
  } finally {
    terminal.close();
  }
}
