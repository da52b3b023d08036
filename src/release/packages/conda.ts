import { copyFile, link, mkdir, readdir, readFile, readlink, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { findProgram } from "../../base/find-program.ts";
import { cachedTree, findOrMake, findTree, inScratch } from "../cache.ts";
import { UPDATE_COMMAND, vanishedPin } from "../lock.ts";
import type { Arch } from "../release.ts";
import { runTool } from "../tools.ts";

const SUBDIR: Readonly<Record<Arch, string>> = { amd64: "linux-64", arm64: "linux-aarch64" };
const NOT_FOUND = /does not exist|nothing provides|PackagesNotFound|\b404\b/;
/** Stands where a package expects its environment's path. Only root can write there on a machine. */
const PREFIX = "/opt/bootkeel";

/** The part of `conda-meta/*.json` that conda, mamba and micromamba all write. */
interface Installed {
  readonly name: string;
  readonly version: string;
  readonly build: string;
  readonly sha256: string;
  readonly link: { readonly source: string };
}

interface PackagedPath {
  readonly _path: string;
  readonly path_type: string;
  readonly file_mode?: string;
  readonly prefix_placeholder?: string;
}

/** The pinned package's programs and libraries. */
export function condaTree(pin: string, arch: Arch, signal: AbortSignal): Promise<string> {
  const [spec = "", digest = ""] = pin.split(" ");
  return findOrMake(
    `conda ${pin}`,
    signal,
    () => findTree(digest),
    async () => {
      const found = await findCondaPins(["--no-deps", spec], arch, signal, (evidence) => vanishedPin(spec, evidence));
      const tree = await findTree(digest);
      if (tree) return tree;
      throw new BootkeelError("release.pin-mismatch", `conda-forge's ${spec} is not what the lock file pins`, {
        evidence: [`pinned:  ${pin}`, `offered: ${Object.values(found).join(", ")}`],
        fix: `Check this computer's conda mirror. If the change is expected, run ${UPDATE_COMMAND}.`,
      });
    },
  );
}

/** Pins for what `specs` resolve to on conda-forge, dependencies included, by package name. */
export function findCondaPins(
  specs: readonly string[],
  arch: Arch,
  signal: AbortSignal,
  missing = (evidence: readonly string[]): BootkeelError =>
    new BootkeelError("release.not-packaged", `conda-forge has no ${specs[0]} for ${arch}`, {
      evidence,
      fix: "Choose a version that it has, such as 1.34.3, or use `source: upstream`.",
    }),
): Promise<Record<string, string>> {
  return inScratch(async (scratch) => {
    const prefix = join(scratch, "environment");
    const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
    const result = await runTool(condaTool(), [...args, ...specs], {
      signal,
      env: { CONDA_SUBDIR: SUBDIR[arch] },
    });
    if (!result.ok && NOT_FOUND.test(result.lastLines.join())) throw missing(result.lastLines);
    if (!result.ok) {
      throw new BootkeelError("release.conda-failed", `${specs.at(-1)} could not be fetched from conda-forge`, {
        evidence: result.lastLines,
        fix: "Check this computer's network and conda configuration, then run again.",
      });
    }
    const pins: Record<string, string> = {};
    for (const file of (await readdir(join(prefix, "conda-meta"))).filter((name) => name.endsWith(".json"))) {
      const installed: Installed = JSON.parse(await readFile(join(prefix, "conda-meta", file), "utf8"));
      const { name, version, build, sha256 } = installed;
      await cachedTree(`sha256:${sha256}`, signal, (tree) => keepBinaries(installed.link.source, tree));
      pins[name] = `${name}=${version}=${build} sha256:${sha256}`;
    }
    return pins;
  });
}

function condaTool(): string {
  const tool = findProgram("micromamba", "mamba", "conda");
  if (tool) return tool;
  throw new BootkeelError("release.no-conda", "the packages source needs micromamba, mamba or conda on PATH", {
    fix: "Install micromamba, or use `source: upstream`.",
  });
}

/** Takes from the package as published: the environment's copies have a temporary path written into them. */
async function keepBinaries(unpacked: string, tree: string): Promise<void> {
  const { paths }: { paths: PackagedPath[] } = JSON.parse(await readFile(join(unpacked, "info/paths.json"), "utf8"));
  for (const entry of paths.filter(({ _path }) => /^(?:bin\/[^/]+|lib\/[^/]+\.so[.\d]*)$/.test(_path))) {
    const [from, to] = [join(unpacked, entry._path), join(tree, entry._path)];
    await mkdir(dirname(to), { recursive: true });
    if (entry.path_type === "softlink") await symlink(await readlink(from), to);
    else if (entry.prefix_placeholder && entry.file_mode === "binary") {
      await writeFile(to, withPrefix(await readFile(from), entry.prefix_placeholder, PREFIX), { mode: 0o755 });
    } else await link(from, to).catch(() => copyFile(from, to));
  }
}

/** Rewrites C strings in place, padding with NULs so that nothing moves. */
export function withPrefix(binary: Buffer, placeholder: string, prefix: string): Buffer {
  for (let at = binary.indexOf(placeholder); at >= 0; at = binary.indexOf(placeholder, at + 1)) {
    const end = binary.indexOf(0, at);
    const text = binary.toString("latin1", at, end).replaceAll(placeholder, prefix);
    binary.fill(0, at, end).write(text, at, "latin1");
  }
  return binary;
}
