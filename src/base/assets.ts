import { readFile } from "node:fs/promises";
import { BootkeelError, messageOf } from "./errors.ts";

/**
 * A program for machines as one JavaScript file, which the build puts beside the bundled command. `boot.js` sets a
 * machine up, and `operator.js` is the release operator and the part of the node controller that runs as root.
 */
export async function bundledCode(name: "agent.js" | "boot.js" | "operator.js"): Promise<string> {
  const isSource = import.meta.url.endsWith(".ts");
  try {
    return await readFile(new URL(isSource ? `../../dist/${name}` : `./${name}`, import.meta.url), "utf8");
  } catch (error) {
    throw new BootkeelError("install.incomplete", `this copy of Bootkeel lacks its ${name}`, {
      evidence: [messageOf(error)],
      fix: "Install Bootkeel again, or in a checkout run: npm run build",
    });
  }
}
