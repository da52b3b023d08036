// Brings up examples/sandbox.yaml, or docker.yaml, from a fresh clone.
// Arguments go to each command, such as `-f more.yaml`.
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** As both examples publish it. */
const PAGE_PORT = 18080;
/** Five machines need more than Linux's default of 128. */
const INOTIFY_INSTANCES = 1024;

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

function run(program, ...args) {
  // On Windows npm is a batch file.
  const { status } = spawnSync(program, args, {
    stdio: "inherit",
    shell: program === "npm" && process.platform === "win32",
  });
  if (status !== 0) process.exit(status ?? 1);
}

/** That of the cluster that an earlier run made. Otherwise `init` chooses, and says why if it is docker. */
function choosePlatform() {
  const earlier = ["sandbox", "docker"].find((name) => existsSync(`examples/.bootkeel/${name}/state.json`));
  if (earlier) return earlier;
  const folder = mkdtempSync(join(tmpdir(), "bootkeel-"));
  const init = ["dist/bootkeel.js", "init", "--yes", "--json", "-f", join(folder, "cluster.yaml")];
  const { status, stdout, stderr } = spawnSync(process.execPath, init, { encoding: "utf8" });
  rmSync(folder, { recursive: true });
  for (const line of stderr.split("\n").filter(Boolean)) console.error(status === 0 ? JSON.parse(line).message : line);
  return status === 0 ? JSON.parse(stdout).platform : process.exit(1);
}

if (!existsSync("node_modules/esbuild")) {
  console.error("Installing the build's dependencies with npm ci");
  run("npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
}

run(process.execPath, "scripts/build.mjs");
const platform = choosePlatform();
const files = ["-f", `examples/${platform}.yaml`, ...process.argv.slice(2)];

if (platform === "sandbox") {
  // Elsewhere the hosts' system comes from Debian's image.
  const debianTools = existsSync("/usr/share/keyrings/debian-archive-keyring.gpg") ? ["mmdebstrap"] : [];
  const hasPasta = existsSync("/usr/bin/pasta");
  run(
    process.execPath,
    "scripts/install-missing.mjs",
    "ssh",
    "runc",
    hasPasta ? "pasta" : "slirp4netns",
    ...debianTools,
  );
  if (Number(readFileSync("/proc/sys/fs/inotify/max_user_instances", "utf8")) < INOTIFY_INSTANCES) {
    console.error("Raising a limit that five machines would reach, until this computer restarts:");
    run(...(process.getuid() === 0 ? [] : ["sudo"]), "sysctl", `fs.inotify.max_user_instances=${INOTIFY_INSTANCES}`);
  }
}
run(process.execPath, "dist/bootkeel.js", "apply", "--yes", ...files);
console.log();
run(process.execPath, "dist/bootkeel.js", "status", ...files);

/** The example's ingress, where the API is too: on loopback, or on a remote engine. A file given later may have moved it. */
async function pageUrl() {
  const kubeconfig = spawnSync(process.execPath, ["dist/bootkeel.js", "kubeconfig", ...files], { encoding: "utf8" });
  const server = /server: "?([^\s"]+)/.exec(kubeconfig.stdout)?.[1];
  if (!server) return undefined;
  const url = `http://${new URL(server).hostname}:${PAGE_PORT}/`;
  for (let attempt = 0; attempt < 15; attempt++) {
    if ((await fetch(url, { signal: AbortSignal.timeout(2000) }).catch(() => undefined))?.ok) return url;
    await sleep(1000);
  }
  return undefined;
}

const page = await pageUrl();
const bootkeel = (command) => `node dist/bootkeel.js ${command} ${files.join(" ")}`;
console.log(`
To reach the cluster:
  ${bootkeel("kubeconfig --merge")}
  kubectl --context ${platform}-c1 get nodes

To log in to a machine:
  ${bootkeel("ssh c1")}

To remove it:
  ${bootkeel("destroy")}

${page ? `To see a page that it serves through ingress:\n  ${page}` : `The example's page does not answer on port ${PAGE_PORT}. To find out why:\n  ${bootkeel("check")}`}`);
