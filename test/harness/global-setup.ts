import { spawnSync } from "node:child_process";
import type { TestProject } from "vitest/node";
import { quietTask } from "../../src/base/events.ts";
import { findProgram } from "../../src/base/find-program.ts";
import { baseTree } from "../../src/platforms/sandbox/base-tree.ts";
import { repositoryFile } from "./scratch.ts";

export function installMissing(...programs: readonly string[]): boolean {
  const script = repositoryFile("scripts/install-missing.mjs");
  return spawnSync(process.execPath, [script, ...programs], { stdio: "inherit" }).status === 0;
}

export function obstacle(): string | undefined {
  if (process.platform !== "linux") return "they need Linux";
  if (process.getuid?.() !== 0) return "they need root";
  if (spawnSync("unshare", ["--net", "--mount", "true"]).status !== 0) return "root may not make namespaces here";
  if (!findProgram("micromamba")) return "they take Kubernetes from conda-forge, and micromamba is not on PATH";
  if (!installMissing("runc", "mmdebstrap", "ssh", "ip", "nft", "ps", "script")) return "programs are missing";
  return undefined;
}

/** Vitest's global set-up for tests on real hosts. */
export default async function prepareMachine(project: TestProject): Promise<void> {
  const reason = obstacle();
  if (reason === undefined) {
    await baseTree({
      ...quietTask,
      emit: (event) => event.type === "started" && console.error(`First: ${event.summary}`),
    });
    return;
  }
  const message = `The ${project.name} tests cannot run on this machine: ${reason}.`;
  if (process.env.CI === "true") throw new Error(message);
  console.error(`${message} They are skipped.`);
  project.config.testNamePattern = /(?!)/;
}
