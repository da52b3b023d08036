// npm runs this after `npm ci`, before `npm pack`, and in its temporary clone when it installs from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = realpathSync(fileURLToPath(new URL("..", import.meta.url)));
const node = (...args) => execFileSync(process.execPath, args, { cwd: root, stdio: ["ignore", 2, 2] });

// The install that npm runs in its clone inherits --global, and so brings no development dependencies.
if (!existsSync(join(root, "node_modules/esbuild"))) {
  const flags = ["--global=false", "--prefix", root, "--ignore-scripts", "--include=dev", "--dry-run=false"];
  node(process.env.npm_execpath, "ci", "--no-audit", "--no-fund", ...flags);
}

node("scripts/build.mjs", "--types");

// That same install links the clone into the global folder, and npm would then unpack the package through the
// link, into a clone that it is about to delete.
const { npm_config_global: isGlobal, npm_config_global_prefix: prefix } = process.env;
if (isGlobal === "true" && prefix && /[/\\]git-clone[^/\\]*$/.test(root)) {
  const installed = join(prefix, process.platform === "win32" ? "" : "lib", "node_modules/bootkeel");
  if (existsSync(installed) && lstatSync(installed).isSymbolicLink() && realpathSync(installed) === root) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
}
