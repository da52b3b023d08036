import { defineConfig } from "vitest/config";

const MINUTE = 60_000;

export default defineConfig({
  test: {
    globalSetup: "test/build.ts",
    projects: [
      { test: { name: "fast", include: ["src/**/*.test.ts", "test/fast/**/*.test.ts"], testTimeout: MINUTE } },
      {
        test: {
          name: "cluster",
          include: ["test/cluster/**/*.test.ts"],
          globalSetup: "test/harness/global-setup.ts",
          fileParallelism: false,
          testTimeout: 10 * MINUTE,
          hookTimeout: 15 * MINUTE,
        },
      },
      {
        test: {
          name: "soak",
          include: ["test/soak/**/*.test.ts"],
          globalSetup: "test/harness/global-setup.ts",
          fileParallelism: false,
          testTimeout: 60 * MINUTE,
          hookTimeout: 30 * MINUTE,
        },
      },
    ],
  },
});
