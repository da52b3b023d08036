// Brings up examples/sandbox.yaml from a fresh clone. Arguments go to each command, such as `-f more.yaml`.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const files = ["-f", "examples/sandbox.yaml", ...process.argv.slice(2)];

function run(program, ...args) {
  const { status } = spawnSync(program, args, { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

if (process.platform !== "linux") {
  console.error("The sandbox runs on Linux only. Use a Linux virtual machine, or the ssh platform (docs/ssh.md).");
  process.exit(1);
}

if (!existsSync("node_modules/esbuild")) {
  console.error("Installing the build's dependencies with npm ci");
  run("npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
}

// Elsewhere the hosts' system comes from Debian's image.
const debianTools = existsSync("/usr/share/keyrings/debian-archive-keyring.gpg") ? ["mmdebstrap"] : [];
const hasPasta = existsSync("/usr/bin/pasta");
run(process.execPath, "scripts/install-missing.mjs", "ssh", "runc", hasPasta ? "pasta" : "slirp4netns", ...debianTools);
run(process.execPath, "scripts/build.mjs");
run(process.execPath, "dist/bootkeel.js", "apply", "--yes", ...files);
console.log();
run(process.execPath, "dist/bootkeel.js", "status", ...files);

const bootkeel = (command) => `node dist/bootkeel.js ${command} ${files.join(" ")}`;
console.log(`
To reach the cluster:
  ${bootkeel("kubeconfig --merge")}
  kubectl --context sandbox-c1 get nodes

To log in to a machine:
  ${bootkeel("ssh c1")}

To remove it:
  ${bootkeel("destroy")}`);
