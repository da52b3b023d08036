import { expect } from "vitest";
import type { Project } from "./project.ts";

export interface Failure {
  readonly code: string;
  readonly where?: string;
  /** The message, and then its evidence. */
  readonly cause: string;
  readonly fix?: string;
}

interface Reported extends Omit<Failure, "cause"> {
  readonly message: string;
  readonly evidence?: readonly string[];
  readonly errors?: readonly Reported[];
}

/** Runs a command that must fail, and gives each error that it reported. */
export async function failuresOf(project: Project, ...args: readonly string[]): Promise<Failure[]> {
  const { code, stderr } = await project.bootkeel("--json", ...args);
  expect(code, stderr).not.toBe(0);
  return flattened(JSON.parse(stderr.trimEnd().split("\n").at(-1) ?? ""));
}

function flattened({ code, where, message, evidence = [], fix, errors }: Reported): Failure[] {
  return errors?.flatMap(flattened) ?? [{ code, where, cause: [message, ...evidence].join("\n"), fix }];
}
