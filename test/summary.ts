import type { Reporter } from "vitest/node";

/** The run's last line, plain, for people and scripts. A set-up that failed counts as a failure. */
export const summary: Reporter = {
  onTestRunEnd(modules, unhandledErrors) {
    const states = modules.flatMap((module) => [...module.children.allTests()].map((test) => test.result().state));
    const count = (...wanted: readonly string[]): number => states.filter((state) => wanted.includes(state)).length;
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const failed =
      count("failed") + suites.filter((suite) => suite.errors().length > 0).length + unhandledErrors.length;
    process.stdout.write(`${count("passed")} passed, ${failed} failed, ${count("skipped", "pending")} skipped\n`);
  },
};
