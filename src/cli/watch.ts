import { setTimeout as sleep } from "node:timers/promises";
import { isTerminal, type Paint, paintFor } from "./display/style.ts";
import type { Session } from "./session.ts";

const EVERY_MS = 3000;
const CLEAR_SCREEN = "\u001b[H\u001b[J";

/** Looks until interrupted, and prints what has changed: in place on a terminal, and one line each with `--json`. */
export async function watch<T>(
  { task: { signal }, json }: Session,
  look: () => Promise<T>,
  text: (value: T, paint: Paint) => string,
): Promise<void> {
  const [before, after] = json ? ["", "\n"] : isTerminal(process.stdout) ? [CLEAR_SCREEN, "\n"] : ["", "\n\n"];
  let shown: string | undefined;
  try {
    while (process.stdout.writable) {
      const value = await look();
      const current = json ? JSON.stringify(value) : text(value, paintFor(process.stdout));
      if (current !== shown) process.stdout.write(before + current + after);
      shown = current;
      await sleep(EVERY_MS, undefined, { signal });
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
