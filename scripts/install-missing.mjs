// Installs the Debian packages of the programs named on the command line, where this machine lacks them.
import { spawnSync } from "node:child_process";

const PACKAGES = {
  ssh: "openssh-client",
  ip: "iproute2",
  nft: "nftables",
  ps: "procps",
  pasta: "passt",
  script: "bsdutils",
  "qemu-system-x86_64": "qemu-system-x86",
  "qemu-img": "qemu-utils",
  dnsmasq: "dnsmasq-base",
  mcopy: "mtools",
  xz: "xz-utils",
  sfdisk: "fdisk",
  "mkfs.ext4": "e2fsprogs",
};

const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
const has = (program) => spawnSync("sh", ["-c", 'command -v "$0"', program], { env }).status === 0;
const packages = process.argv.slice(2).flatMap((program) => (has(program) ? [] : (PACKAGES[program] ?? program)));

function fail(reason) {
  console.error(`${reason} Install these packages, then try again: ${packages.join(" ")}`);
  process.exit(1);
}

function aptGet(...args) {
  const elevate = process.getuid() === 0 ? [] : ["sudo"];
  const [program, ...rest] = [...elevate, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", ...args];
  return spawnSync(program, rest, { stdio: ["inherit", "ignore", "inherit"] }).status === 0;
}

if (packages.length > 0) {
  if (!has("apt-get")) fail("This machine has no apt.");
  if (process.getuid() !== 0 && !has("sudo")) fail("Installing needs root, and there is no sudo.");
  console.error(`Installing with apt: ${packages.join(" ")}`);
  // One of the machine's other repositories may fail to update, and the install still work.
  aptGet("update");
  if (!aptGet("install", "--yes", "--no-install-recommends", ...packages)) fail("apt failed.");
}
