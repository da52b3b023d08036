import { readFile } from "node:fs/promises";
import { BootkeelError, messageOf } from "./errors.ts";

/** The agent as one JavaScript file, which the build puts beside the bundled command. */
export async function agentCode(): Promise<string> {
  const isSource = import.meta.url.endsWith(".ts");
  try {
    return await readFile(new URL(isSource ? "../../dist/agent.js" : "./agent.js", import.meta.url), "utf8");
  } catch (error) {
    throw new BootkeelError("install.incomplete", "this copy of Bootkeel lacks its agent", {
      evidence: [messageOf(error)],
      fix: "Install Bootkeel again, or in a checkout run: npm run build",
    });
  }
}
