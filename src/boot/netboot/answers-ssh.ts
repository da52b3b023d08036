import { connect } from "node:net";
import { hasCode } from "../../base/errors.ts";
import type { Machine } from "../../config/machine.ts";

const PATIENCE_MS = 3000;
const GREETING_LIMIT = 8192;
const NOBODY_THERE = ["ECONNREFUSED", "ECONNRESET", "EPIPE", "EHOSTUNREACH", "EHOSTDOWN", "ETIMEDOUT"];

/**
 * Whether an SSH server greets, which shows that a system runs there: the installer has none. It does not log in, so it
 * needs no key and pins none. It throws if the fault is on this side, since that says nothing of the machine.
 */
export async function answersSsh({ address, settings }: Machine, signal: AbortSignal): Promise<boolean> {
  const { host = address, port = 22 } = settings.ssh ?? {};
  return greets(host, port, signal).catch((error: unknown) => {
    // The name may be one that only ssh_config knows.
    if (hasCode(error, "ENOTFOUND", "EAI_AGAIN")) return greets(address, port, signal);
    throw error;
  });
}

export async function greets(host: string, port: number, signal: AbortSignal): Promise<boolean> {
  signal.throwIfAborted();
  const socket = connect({ host, port }).setEncoding("latin1");
  const timer = setTimeout(() => socket.destroy(), PATIENCE_MS);
  try {
    return await new Promise((resolve, reject) => {
      let heard = "";
      socket.on("data", (text: string) => {
        heard += text;
        if (/^SSH-\d/m.test(heard)) resolve(true);
        else if (heard.length > GREETING_LIMIT) resolve(false);
      });
      socket.on("error", (error) => (hasCode(error, ...NOBODY_THERE) ? resolve(false) : reject(error)));
      socket.on("close", () => resolve(false)).write("SSH-2.0-Bootkeel\r\n");
    });
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}
