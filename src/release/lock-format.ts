import { parse } from "yaml";
import { BadInput, type BootkeelError, messageOf } from "../base/errors.ts";
import { isJsonObject } from "../base/json.ts";
import { toYaml } from "../base/yaml.ts";

const LOCK_VERSION = 1;
const HEADER = "# What Bootkeel installs for this cluster. Commit it; `bootkeel lock --update` renews it.\n";

/** Each table of the lock file, and what its values look like. They end up in paths, URLs and arguments. */
const VALUE_PATTERNS = {
  /** `auto` and `bundle`: the origin behind each. `architecture`: the one that `packages` builds for. */
  choices: /^(?:upstream|packages|amd64|arm64)$/,
  /** By `<origin>/<minor>`: the Kubernetes patch. */
  versions: /^\d+\.\d+\.\d+$/,
  /** By `<Kubernetes version>/<component>`: the version of an upstream component. */
  components: /^\d+(?:\.\d+){1,2}$/,
  /** By upstream URL. */
  files: /^sha256:[0-9a-f]{64}$/,
  /** By upstream `name:tag`. */
  images: /^sha256:[0-9a-f]{64}$/,
  /** By package name: its file in the archive, and that file's digest. */
  debian: /^pool(?:\/\w[\w.+~-]*)+\.deb sha256:[0-9a-f]{64}$/,
  /** By package name: `name=version=build`, and the package's digest. */
  conda: /^\w[\w.-]*=[\w.]+=[\w.]+ sha256:[0-9a-f]{64}$/,
  /** By `<architecture> <program directory or image reference>`: an archive taken from a bundle. */
  bundled: /^sha256:[0-9a-f]{64}$/,
  /** By `<os>/<stream>/<architecture>`: a version. With `/<version>/<kind>` added: an image's URL and digest. */
  os: /^(?:\d+(?:\.\d+){0,3}|https:\/\/[\w./-]+ (?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}))$/,
} as const;

export type PinTable = keyof typeof VALUE_PATTERNS;
export type Pins = Record<PinTable, Map<string, string>>;
export const PIN_TABLES = Object.keys(VALUE_PATTERNS) as readonly PinTable[];

export function noPins(): Pins {
  return Object.fromEntries(PIN_TABLES.map((table) => [table, new Map()])) as Pins;
}

export function isPin(table: PinTable, value: unknown): value is string {
  return typeof value === "string" && VALUE_PATTERNS[table].test(value);
}

export function formatLock(pins: Pins): string {
  const tables = PIN_TABLES.filter((table) => pins[table].size > 0).map((table) => [
    table,
    Object.fromEntries([...pins[table]].sort(([left], [right]) => (left < right ? -1 : 1))),
  ]);
  return HEADER + toYaml({ lockVersion: LOCK_VERSION, ...Object.fromEntries(tables) });
}

export function parseLock(text: string, where: string): Pins {
  const damaged = (why: string): BootkeelError =>
    new BadInput("release.lock-damaged", `the lock file is damaged: ${why}`, {
      where,
      fix: "Restore it from version control, or delete it and run `bootkeel lock` to pin everything afresh.",
    });
  let document: unknown;
  try {
    document = parse(text, { logLevel: "error" });
  } catch (error) {
    throw damaged(messageOf(error).split("\n")[0] ?? "");
  }
  if (!isJsonObject(document)) throw damaged("it is not a mapping");
  const { lockVersion, ...tables } = document;
  if (typeof lockVersion === "number" && lockVersion > LOCK_VERSION) {
    throw new BadInput("release.lock-too-new", `a newer Bootkeel wrote this lock file (format ${lockVersion})`, {
      where,
      fix: `Upgrade Bootkeel: this one reads format ${LOCK_VERSION}.`,
    });
  }
  if (lockVersion !== LOCK_VERSION) throw damaged(`lockVersion is not ${LOCK_VERSION}`);
  const pins = noPins();
  for (const [name, entries] of Object.entries(tables)) {
    const table = PIN_TABLES.find((known) => known === name);
    if (!table || !isJsonObject(entries)) throw damaged(`${name} is not a table of pins`);
    for (const [key, value] of Object.entries(entries)) {
      if (!isPin(table, value)) throw damaged(`${key} under ${table} has the value ${JSON.stringify(value)}`);
      pins[table].set(key, value);
    }
  }
  return pins;
}
