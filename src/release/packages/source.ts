import { sha256 } from "../../base/digest.ts";
import { BadInput, type BootkeelError } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import { COMPONENT_NAMES, PACKAGED } from "../../config/versions.ts";
import {
  type Assembly,
  executableOf,
  IMAGE_RECIPES,
  PROGRAM_RECIPES,
  RECIPE_REVISION,
  type Recipe,
  VERSIONED_BY,
} from "../assemble/recipes.ts";
import { cachedBlob } from "../cache.ts";
import type { Lock } from "../lock.ts";
import {
  type Arch,
  type ArtifactSource,
  type Blob,
  IMAGE_NAMES,
  type Image,
  PROGRAM_NAMES,
  type Release,
} from "../release.ts";
import { byName, type Source } from "../source.ts";
import { capabilitiesOf, isExact, seriesOf } from "../table.ts";
import { architectureOf, condaKey, type Pinning, pinPackages, versionInPin } from "./pins.ts";

/** Programs and images assembled on this computer from Debian 13's and conda-forge's packages. */
export function packagesSource(pinning: Pinning): Source {
  const { lock } = pinning;
  return {
    describe: (version) => describePackages(lock, version),
    resolve: async (version, task) => describePackages(lock, await pinPackages(pinning, version, task)),
    artifacts: (release) => artifacts(lock, release),
  };
}

export function describePackages(lock: Lock, version: string): Release {
  const series = seriesOf(version);
  const kubernetes = isExact(version)
    ? version
    : (lock.get("versions", `packages/${version}`) ?? series.packaged ?? series.newest);
  const components = byName(COMPONENT_NAMES, (name) => {
    const pin = lock.get("debian", VERSIONED_BY[name]) ?? lock.get("conda", VERSIONED_BY[name]);
    return (pin && versionInPin(pin)) ?? PACKAGED[name];
  });
  const versionOf = ({ component }: Recipe): string =>
    component === "kubernetes" ? kubernetes : components[component];
  return {
    kubernetes,
    origin: "packages",
    capabilities: capabilitiesOf(kubernetes, components),
    programs: byName(PROGRAM_NAMES, (name) => {
      const recipe = PROGRAM_RECIPES[name];
      const version = versionOf(recipe);
      return { version, directory: `/opt/bootkeel/${name}/${version}-packages.${buildOf(lock, recipe, kubernetes)}` };
    }),
    images: byName(IMAGE_NAMES, (name) => {
      const recipe = IMAGE_RECIPES[name];
      const reference = `bootkeel.invalid/${name}:${versionOf(recipe)}-${buildOf(lock, recipe, kubernetes)}`;
      return { version: versionOf(recipe), reference, storeName: reference, executable: executableOf(recipe) };
    }),
  };
}

/** The recipe's pins, with an empty text for each package that is not pinned yet. */
function inputsOf(lock: Lock, recipe: Assembly, kubernetes: string): { debian: string[]; conda: string[] } {
  return {
    debian: recipe.debian.map((name) => lock.get("debian", name) ?? ""),
    conda: recipe.conda.map((name) => lock.get("conda", condaKey(name, kubernetes)) ?? ""),
  };
}

/** A digest of all that the recipe's result depends on. */
export function buildOf(lock: Lock, recipe: Assembly, kubernetes: string): string {
  const { debian, conda } = inputsOf(lock, recipe, kubernetes);
  const pins = [...debian, ...conda];
  return pins.includes("") ? "unpinned" : sha256(JSON.stringify([RECIPE_REVISION, recipe, pins])).slice(0, 10);
}

function artifacts(lock: Lock, { kubernetes, programs, images }: Release): ArtifactSource {
  return {
    program: (name, arch, task) => {
      const recipe = PROGRAM_RECIPES[name];
      const part = { name, identity: programs[name].directory, recipe, arch, task };
      return assemble(lock, kubernetes, part, async (path, trees) =>
        (await import("../assemble/build.ts")).buildProgram(path, recipe, trees),
      );
    },
    image: (name, arch, task) =>
      assembleImage(lock, kubernetes, { name, recipe: IMAGE_RECIPES[name], image: images[name], arch, task }),
  };
}

interface Part {
  readonly name: string;
  readonly recipe: Assembly;
  readonly arch: Arch;
  readonly task: Task;
}

export function assembleImage(lock: Lock, kubernetes: string, part: Part & { readonly image: Image }): Promise<Blob> {
  const named = { ...part, name: `the ${part.name} image`, identity: part.image.reference };
  return assemble(lock, kubernetes, named, async (path, trees) =>
    (await import("../assemble/build.ts")).buildImage(path, part.recipe, trees, part),
  );
}

async function assemble(
  lock: Lock,
  kubernetes: string,
  { name, identity, recipe, arch, task }: Part & { readonly identity: string },
  build: (path: string, trees: readonly string[]) => Promise<void>,
): Promise<Blob> {
  if (arch !== architectureOf(lock)) throw otherArchitecture(lock, arch);
  const { debian, conda } = inputsOf(lock, recipe, kubernetes);
  if (identity.endsWith("unpinned")) throw new Error(`${identity} was asked for before its release was resolved`);
  return cachedBlob(`packages ${arch} ${identity}`, task.signal, (path) =>
    tracked(task, { id: `release:${identity}`, summary: `assemble ${name}` }, async () => {
      const [{ debianTree }, { condaTree }] = await Promise.all([import("./debian.ts"), import("./conda.ts")]);
      const trees: string[] = [];
      for (const pin of conda) trees.push(await condaTree(pin, arch, task.signal));
      for (const pin of debian) trees.push(await debianTree(pin, task.signal));
      await build(path, trees);
    }),
  );
}

function otherArchitecture(lock: Lock, arch: Arch): BootkeelError {
  const message = `the packages source is pinned for ${architectureOf(lock)}, so it has nothing for ${arch}`;
  return new BadInput("release.architecture", message, {
    where: lock.path,
    fix: `Use \`source: upstream\`, which has both, or run \`bootkeel lock --update\` on an ${arch} computer.`,
  });
}
