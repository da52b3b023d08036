import { BootkeelError, messageOf } from "../base/errors.ts";

export interface Log {
  info(message: string): void;
  /** Stays quiet while the same failure repeats, since retries come several times a second. */
  failure(error: unknown): void;
}

const REPEAT_AFTER_MS = 60_000;

/** Lines for the journal, which adds the time and reads a leading `<4>` as the priority "warning". */
export function roleLog(role: string): Log {
  let last = { text: "", at: 0 };
  return {
    info: (message) => console.error(`${role}: ${message}`),
    failure(error) {
      const details = error instanceof BootkeelError ? [...error.evidence, error.fix ?? []].flat() : [];
      const text = [messageOf(error), ...details].join("; ").replaceAll("\n", " ");
      if (text === last.text && performance.now() - last.at < REPEAT_AFTER_MS) return;
      last = { text, at: performance.now() };
      console.error(`<4>${role}: ${text}`);
    },
  };
}
