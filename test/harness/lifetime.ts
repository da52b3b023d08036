import { afterAll, afterEach, onTestFinished } from "vitest";
import type { Project } from "./project.ts";

async function tearDown(project: Project, failed: boolean): Promise<void> {
  try {
    if (failed) await project.saveLogs();
  } finally {
    await project.destroy();
  }
}

/** Ties a project to the running test. */
export function forTest(project: Project): Project {
  onTestFinished(({ task }) => tearDown(project, task.result?.state === "fail"));
  return project;
}

/** Ties a project to the enclosing file or `describe`. Give a function if `beforeAll` makes the project. */
export function forSuite<Given extends Project | (() => Project | undefined)>(given: Given): Given {
  const current = (): Project | undefined => (typeof given === "function" ? given() : given);
  let testsRan = false;
  afterEach(async ({ task }) => {
    testsRan = true;
    if (task.result?.state === "fail") await current()?.saveLogs();
  });
  afterAll(async () => {
    const project = current();
    // No test ran if the set-up failed.
    if (project) await tearDown(project, !testsRan);
  });
  return given;
}
