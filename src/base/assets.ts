import { readFile } from "node:fs/promises";
import { BootkeelError, messageOf } from "./errors.ts";

/** The agent as one JavaScript file, which the build puts beside the bundled command. */
export function agentCode(): Promise<string> {
  return bundled("agent.js");
}

/** The program with which a machine sets itself up. */
export function bootCode(): Promise<string> {
  return bundled("boot.js");
}

/** The release operator, and the part of the node controller that runs as root. */
export function operatorCode(): Promise<string> {
  return bundled("operator.js");
}

async function bundled(name: string): Promise<string> {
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
