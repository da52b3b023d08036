import { mkdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { unpackDeb } from "../assemble/deb.ts";
import { cachedTree, inScratch } from "../cache.ts";
import { vanishedPin } from "../lock.ts";
import type { Arch } from "../release.ts";
import { runTool, type ToolResult } from "../tools.ts";

const SUITE = "trixie";
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
const DEBIAN_SUITE = /^(?:bullseye|bookworm|trixie|forky|sid|(?:old)?stable|testing|unstable)(-security)?$/;

interface Mirrors {
  readonly main: string;
  readonly security: string | undefined;
}

/** Asks apt for each package's newest file in Debian 13, as a pin. apt checks the archive's signatures. */
export function findDebianPins(
  names: readonly string[],
  arch: Arch,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  return inScratch(async (state) => {
    const apt = await privateApt(state, arch, signal);
    await apt("update", "--error-on=any");
    const { stdout } = await apt("download", "--print-uris", ...names);
    const files = [...stdout.matchAll(/^'\S*?\/(pool\/\S+)' ([^_]+)_\S+ \d+ SHA256:(\w+)$/gm)];
    return Object.fromEntries(
      files.map(([, path = "", name, digest]) => [name, `${decodeURIComponent(path)} sha256:${digest}`]),
    );
  });
}

/** The pinned package, unpacked. */
export function debianTree(pin: string, signal: AbortSignal): Promise<string> {
  return cachedTree(pin.split(" ")[1] ?? pin, signal, (tree) =>
    inScratch(async (scratch) => unpackDeb(await downloadDeb(pin, scratch, signal), tree, signal)),
  );
}

/** apt fetches the file and checks its digest, so that its proxy and credential settings apply. */
export async function downloadDeb(pin: string, directory: string, signal: AbortSignal): Promise<string> {
  const [path = "", digest = ""] = pin.split(" ");
  const { main, security } = await ownMirrors(signal);
  const url = (path.startsWith("pool/updates/") ? (security ?? main) : main) + path;
  const file = join(directory, basename(path));
  const args = ["download-file", url, file, digest.replace("sha256", "SHA256")];
  const result = await runTool("/usr/lib/apt/apt-helper", args, { signal });
  if (result.ok) return file;
  if (/\b404\b/.test(result.lastLines.join())) throw vanishedPin(basename(path), result.lastLines);
  throw aptFailure(`apt could not download ${basename(path)}`, result);
}

/** apt with this computer's settings for the network, and nothing else of this computer's: it needs no root. */
async function privateApt(
  state: string,
  arch: Arch,
  signal: AbortSignal,
): Promise<(...args: string[]) => Promise<ToolResult>> {
  const { main, security } = await ownMirrors(signal);
  const sources = [`${main} ${SUITE}`, ...(security ? [`${security} ${SUITE}-security`] : [])];
  for (const folder of ["lists/partial", "archives/partial", "empty"])
    await mkdir(join(state, folder), { recursive: true });
  await writeFile(join(state, "status"), "");
  await writeFile(
    join(state, "sources.list"),
    sources.map((line) => `deb [signed-by=${KEYRING}] ${line} main\n`).join(""),
  );
  // The computer's hooks would act on its own package state.
  const hooks = ["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"].map((hook) => `#clear APT::Update::${hook};\n`);
  await writeFile(join(state, "apt.conf"), `${hooks.join("")}#clear APT::Architectures;\n`);
  const options = Object.entries({
    "Dir::State::lists": join(state, "lists"),
    "Dir::State::status": join(state, "status"),
    "Dir::Cache": state,
    "Dir::Cache::pkgcache": "pkgcache.bin",
    "Dir::Etc::sourcelist": join(state, "sources.list"),
    "Dir::Etc::sourceparts": join(state, "empty"),
    "Dir::Etc::preferences": join(state, "status"),
    "Dir::Etc::preferencesparts": join(state, "empty"),
    "APT::Architecture": arch,
    "APT::Architectures::": arch,
    "APT::Default-Release": "",
    "Acquire::Languages": "none",
    "Acquire::AllowInsecureRepositories": "false",
  }).flatMap(([name, value]) => ["-o", `${name}=${value}`]);
  return async (...args) => {
    const result = await runTool("apt-get", ["-q", "-c", join(state, "apt.conf"), ...options, ...args], { signal });
    if (!result.ok) throw aptFailure("apt could not read Debian 13's list of packages", result);
    return result;
  };
}

async function ownMirrors(signal: AbortSignal): Promise<Mirrors> {
  // Only the sources matter here, and apt would spend a second on reading every list of packages.
  const noLists = ["State::status=/dev/null", "State::lists=/nonexistent", "Cache::pkgcache=", "Cache::srcpkgcache="];
  const query = ["indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)", "Component: main"];
  const apt = await runTool("apt-get", [...noLists.flatMap((option) => ["-o", `Dir::${option}`]), ...query], {
    signal,
  });
  const chosen = process.env.BOOTKEEL_DEBIAN_MIRROR;
  const mirrors = chosen ? { main: chosen.replace(/\/*$/, "/"), security: undefined } : debianMirrorsAmong(apt.stdout);
  if (mirrors && apt.ok) return mirrors;
  throw new BootkeelError("release.no-debian", "the packages source needs apt, set up with a Debian mirror", {
    fix: "Use `source: upstream`, or install apt and debian-archive-keyring and set BOOTKEEL_DEBIAN_MIRROR to a mirror's URL.",
  });
}

/** Picks from lines of `URL suite`. Vendors name their suites after Debian's too, so a `/debian/` path wins. */
export function debianMirrorsAmong(listed: string): Mirrors | undefined {
  const sources = listed.split("\n").flatMap((line) => {
    const [url = "", suite = ""] = line.split(" ");
    const match = DEBIAN_SUITE.exec(suite);
    const usual = /\/debian(?:\/|\.list\/?)?$/.test(url);
    return match && (usual || !suite.endsWith("stable") || match[1])
      ? [{ url, usual, security: Boolean(match[1]) }]
      : [];
  });
  const mains = sources.filter(({ security }) => !security);
  const main = mains.find(({ usual }) => usual) ?? mains[0];
  return main && { main: main.url, security: sources.find(({ security }) => security)?.url };
}

function aptFailure(message: string, result: ToolResult): BootkeelError {
  return new BootkeelError("release.apt-failed", message, {
    evidence: result.lastLines,
    fix: "Check that `apt-get update` works on this computer, and that debian-archive-keyring is current.",
  });
}
