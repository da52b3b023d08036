import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { sizeOf } from "../cache.ts";
import type { Arch, Image } from "../release.ts";
import { linkageOf, stripped } from "./elf.ts";
import { writeImage } from "./oci.ts";
import type { Assembly } from "./recipes.ts";
import { type Entry, writeTree } from "./tar.ts";

const LIBRARY_DIRECTORY: Readonly<Record<Arch, string>> = {
  amd64: "usr/lib/x86_64-linux-gnu",
  arm64: "usr/lib/aarch64-linux-gnu",
};

/** What programs take from the machine: see `HOST_REQUIREMENTS`. */
const HOST_LIBRARY = /^(?:\/.*|ld-linux-.*|lib(?:c|m|dl|rt|util|resolv|pthread|seccomp)\.so\.\d+)$/;

const IMAGE_BASE: readonly Entry[] = [
  { path: "etc/passwd", content: "root:x:0:0:root:/:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n" },
  { path: "etc/group", content: "root:x:0:\nnogroup:x:65534:\n" },
  { path: "etc/nsswitch.conf", content: "hosts: files dns\n" },
  { path: "run", directory: true },
  { path: "var/run", linkTo: "../run" },
  { path: "tmp", directory: true, mode: 0o1777 },
];

/** A program's folder, from the unpacked packages in `trees`. conda-forge's binaries look in `../lib`. */
export async function buildProgram(destination: string, recipe: Assembly, trees: readonly string[]): Promise<void> {
  const entries = await withLibraries(await copied(recipe.executables, trees, 0o755), async (name) =>
    HOST_LIBRARY.test(name)
      ? undefined
      : { path: `lib/${name}`, mode: 0o755, content: stripped(await readFrom(trees, `lib/${name}`)) },
  );
  await writeTree(destination, entries);
}

export async function buildImage(
  destination: string,
  recipe: Assembly,
  trees: readonly string[],
  target: { readonly image: Image; readonly arch: Arch },
): Promise<void> {
  const libraries = LIBRARY_DIRECTORY[target.arch];
  const linked = await withLibraries(await copied(recipe.executables, trees, 0o755), async (name) => {
    // The loader is named by its path, and is already in memory when a library asks for it by name.
    if (name.startsWith("ld-linux-")) return undefined;
    const source = `${libraries}/${name.split("/").at(-1)}`;
    return { path: name.startsWith("/") ? name.slice(1) : source, mode: 0o755, content: await readFrom(trees, source) };
  });
  const links = Object.entries(recipe.links ?? {}).map(([path, linkTo]) => ({ path, linkTo }));
  const files = [...IMAGE_BASE, ...linked, ...(await copied(recipe.data ?? {}, trees, 0o644)), ...links];
  await writeImage(destination, target.image, target.arch, { files, arguments: recipe.arguments, user: recipe.user });
}

interface Loaded {
  readonly path: string;
  readonly mode: number;
  readonly content: Buffer;
}

function copied(paths: Readonly<Record<string, string>>, trees: readonly string[], mode: number): Promise<Loaded[]> {
  return Promise.all(
    Object.entries(paths).map(async ([path, source]) => ({ path, mode, content: await readFrom(trees, source) })),
  );
}

/** Adds the loader, by its path, and each library that it would load, by its name. */
async function withLibraries(
  executables: readonly Loaded[],
  load: (name: string) => Promise<Loaded | undefined>,
): Promise<Loaded[]> {
  const files = [...executables];
  const seen = new Set<string>();
  for (const { content } of files) {
    const { interpreter, needed } = linkageOf(content);
    for (const name of interpreter ? [interpreter, ...needed] : needed) {
      const library = seen.has(name) ? undefined : await load(name);
      seen.add(name);
      if (library) files.push(library);
    }
  }
  return files;
}

async function readFrom(trees: readonly string[], path: string): Promise<Buffer> {
  for (const tree of trees) {
    if ((await sizeOf(join(tree, path))) !== undefined) return readFile(join(tree, path));
  }
  throw new BootkeelError("release.recipe-outdated", `none of the pinned packages holds ${path}`, {
    fix: "The packages have changed their layout or dependencies. Upgrade Bootkeel, or use another source.",
  });
}
