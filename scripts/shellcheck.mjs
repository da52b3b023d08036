// Checks the shell in src/: the .sh files, and the scripts inside TypeScript.
// `npm run lint:shell` bundles this, since it installs ShellCheck as the tests install their programs.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { condaPrograms } from "../test/harness/conda.ts";
import { inlineScripts } from "./inline-shell.mjs";

/** These mislead where a piece is unseen: variables and functions look unused or unset, and a list or a number is one word. */
const NOT_FOR_PIECES = "SC1091,SC2034,SC2043,SC2154,SC2170,SC2183,SC2242,SC2329";

const shellcheck = join(await condaPrograms("shellcheck=0.11"), "shellcheck");

function checkInline(sources) {
  const pieces = sources.flatMap((path) =>
    inlineScripts(path, readFileSync(path, "utf8")).map((piece) => ({ path, ...piece })),
  );
  const folder = mkdtempSync(join(tmpdir(), "bootkeel-shell-"));
  const files = pieces.map((_, index) => join(folder, String(index)));
  for (const [index, { script }] of pieces.entries()) writeFileSync(files[index], script);
  const options = ["--format=json1", `--exclude=${NOT_FOR_PIECES}`];
  const { stdout } = spawnSync(shellcheck, [...options, ...files], { encoding: "utf8" });
  rmSync(folder, { recursive: true });
  for (const { file, line, code, message } of JSON.parse(stdout).comments) {
    const piece = pieces[files.indexOf(file)];
    const text = piece.script.split("\n")[line - 1].trim();
    // Lists of pids are split into words on purpose.
    if ([2046, 2086].includes(code) && /\bkill -/.test(text)) continue;
    console.error(`${piece.path}:${piece.line + line - 2}: SC${code} ${message}\n  ${text}`);
    process.exitCode = 1;
  }
  console.log(`ShellCheck has read ${pieces.length} inline scripts.`);
}

const paths = readdirSync("src", { recursive: true }).map((name) => join("src", name));
const scripts = paths.filter((path) => path.endsWith(".sh"));
if (spawnSync(shellcheck, scripts, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
checkInline(paths.filter((path) => path.endsWith(".ts") && !path.endsWith(".test.ts")));
