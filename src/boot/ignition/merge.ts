import { isDeepStrictEqual } from "node:util";
import { BadInput, type BootkeelError, ErrorList } from "../../base/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { PATHS } from "../../render/paths.ts";
import { type Fragment, type IgnitionConfig, versionNeeded } from "./spec.ts";

export interface Part {
  /** How errors name it: a snippet's file, or what Bootkeel writes it for. */
  readonly origin: string;
  readonly config: Fragment;
}

/** Lists whose order and repeats have a meaning, so two parts must give the same one. */
const WHOLE_LISTS = new Set(["options", "mountOptions", "openOptions", "devices"]);

/** What Ignition tells a list's entries apart by. */
function keyOf(list: string, entry: Json): string {
  if (!isJsonObject(entry)) return String(entry);
  if (list === "partitions") return String(entry.number || entry.label);
  if (list === "filesystems") return String(entry.device);
  return String(entry.name ?? entry.path ?? entry.device ?? entry.url ?? entry.source);
}

/** The parts as one config. Ignition would let the later of two settings win; here they are an error. */
export function mergeParts(parts: readonly Part[]): IgnitionConfig {
  const clashes = [...placeClashes(parts)];
  const merged = mergeValues(
    parts.map(({ origin, config }) => ({ origin, value: config })),
    [],
    clashes,
  ) as Fragment;
  const [first, second] = clashes;
  if (second) throw new ErrorList("ignition.clash", `the Ignition config has ${clashes.length} clashes`, clashes);
  if (first) throw first;
  const { ignition, ...rest } = merged;
  return { ignition: { version: versionNeeded(merged).version, ...ignition }, ...rest };
}

interface Given<T = Json> {
  readonly origin: string;
  readonly value: T;
}

function mergeValues(given: readonly Given[], path: readonly string[], clashes: BootkeelError[]): Json {
  const [first] = given;
  const name = path.at(-1) ?? "";
  const inner = (entries: (value: Json) => (readonly [string, Json | undefined])[]): [string, Json][] => {
    const byKey = new Map<string, Given[]>();
    for (const { origin, value: outer } of given) {
      for (const [key, value] of entries(outer)) {
        if (value !== undefined) byKey.set(key, [...(byKey.get(key) ?? []), { origin, value }]);
      }
    }
    return [...byKey].map(([key, values]) => [key, mergeValues(values, [...path, key], clashes)]);
  };
  if (!first) return {};
  if (isJsonObject(first.value) && name !== "contents") {
    return Object.fromEntries(inner((value) => Object.entries(value as JsonObject)));
  }
  if (name === "append") return given.flatMap(({ value }) => value);
  if (Array.isArray(first.value) && !WHOLE_LISTS.has(name)) {
    return inner((list) => (list as Json[]).map((entry) => [keyOf(name, entry), entry])).map(([, entry]) => entry);
  }
  const other = given.find(({ value }) => !isDeepStrictEqual(value, first.value));
  if (other) clashes.push(clash(other.origin, `it sets ${path.join(" > ")} otherwise than ${first.origin} does`));
  return first.value;
}

/** One path used as two kinds of thing, and a kernel argument that is both wanted and forbidden. */
function* placeClashes(parts: readonly Part[]): Iterable<BootkeelError> {
  const seen = new Map<string, Given<string>>();
  const uses = parts.flatMap(({ origin, config }) =>
    placesOf(config).map(([place, kind]) => ({ origin, place, kind })),
  );
  for (const { origin, place, kind } of uses) {
    const earlier = seen.get(place) ?? { origin, value: kind };
    seen.set(place, earlier);
    if (earlier.value !== kind)
      yield clash(origin, `${place} is ${kind} here and ${earlier.value} in ${earlier.origin}`);
  }
  for (const link of uses.filter(({ kind }) => kind === "a link")) {
    const below = uses.find(({ place }) => place.startsWith(`${link.place}/`));
    if (below) yield clash(below.origin, `${below.place} lies under ${link.place}, a link in ${link.origin}`);
  }
}

function placesOf({ storage = {}, systemd, kernelArguments = {} }: Fragment): (readonly [string, string])[] {
  const as = (kind: string, places: readonly string[] = []) => places.map((place) => [place, kind] as const);
  const paths = (nodes: readonly { path: string }[] = []): string[] => nodes.map(({ path }) => path);
  const units = (systemd?.units ?? []).flatMap(({ name, contents, dropins = [] }) => [
    ...(contents === undefined ? [] : [`${PATHS.units}/${name}`]),
    ...dropins.map((dropin) => `${PATHS.units}/${name}.d/${dropin.name}`),
  ]);
  return [
    ...as("a file", paths(storage.files)),
    ...as("a directory", paths(storage.directories)),
    ...as("a link", paths(storage.links)),
    ...as("a unit", units),
    ...as("a wanted kernel argument", kernelArguments.shouldExist),
    ...as("a forbidden kernel argument", kernelArguments.shouldNotExist),
  ];
}

export function clash(origin: string, message: string): BootkeelError {
  return new BadInput("ignition.clash", message, {
    where: origin,
    fix: "Set it in one place only. To change one of Bootkeel's units, give it a drop-in.",
  });
}
