import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "../../test/harness/command.ts";
import { repositoryFile, scratchDirectory } from "../../test/harness/scratch.ts";
import { repeat, secondsOf, shown, summarize } from "../measure.ts";
import type { Part } from "../part.ts";

const EXAMPLE = "examples/sandbox.yaml";
const OVERLAY = "packages.yaml";

async function firstStart(): Promise<number> {
  const home = scratchDirectory("start");
  const cwd = join(home, "clone");
  await new Command(["git", "clone", "--quiet", repositoryFile(""), cwd]).succeeds();
  // So that the figure means the same on every machine, and the hosts have no way out.
  writeFileSync(join(cwd, OVERLAY), "kubernetes: {source: packages}\nplatform: {sandbox: {internet: false}}\n");
  const env = {
    ...process.env,
    XDG_CACHE_HOME: join(home, "cache"),
    XDG_CONFIG_HOME: join(home, "config"),
    KUBECONFIG: join(home, "kubeconfig"),
    CONDA_PKGS_DIRS: join(home, "conda"),
    npm_config_cache: join(home, "npm"),
  };
  const run = (...command: readonly string[]): Command => new Command(command, { cwd, env });
  try {
    return await secondsOf(() => run("npm", "start", "--", "-f", OVERLAY).succeeds());
  } finally {
    await run(process.execPath, "dist/bootkeel.js", "destroy", "--yes", "-f", EXAMPLE, "-f", OVERLAY).result;
  }
}

export const start: Part = {
  summary: "npm start in a fresh clone, with npm's, conda's and Bootkeel's caches empty",
  needsHosts: true,
  async run({ runs }) {
    const seconds = summarize(await repeat(runs, firstStart));
    return { json: { seconds }, lines: [shown(seconds, "s", 0)] };
  },
};
