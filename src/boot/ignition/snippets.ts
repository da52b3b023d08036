import { dirname } from "node:path";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { readText } from "../../base/text.ts";
import { settingsBlocks } from "../../config/checks/check.ts";
import type { MachineSettings } from "../../config/cluster.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import type { DeclaredMachine } from "../../config/machine.ts";
import { type Os, osOf, SYSTEMS, usesIgnition } from "../../config/os.ts";
import { pathText } from "../../config/problem.ts";
import { resolvePath } from "../../config/values.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { translate } from "../butane/translate.ts";
import { clash, type Part } from "./merge.ts";
import { badSnippet } from "./parse.ts";
import { versionNeeded } from "./spec.ts";

type Snippet = NonNullable<MachineSettings["snippets"]>[number];

/** `apply` writes these later, when a snippet's version would be lost without a word. */
const OUR_PATHS = [
  ...[PATHS.containerdConfig, PATHS.kubeletConfig, PATHS.pki, "/etc/bootkeel", "/opt/bootkeel", "/var/lib/bootkeel"],
  ...Object.values(UNITS).map((unit) => `${PATHS.units}/${unit}`),
];

// Thousands of machines may share a snippet, and `butane` is a process.
const translated = new WeakMap<Snippet, Promise<Part>>();

/** The user's snippets for this machine, each as Ignition. */
export async function snippetParts(
  loaded: LoadedCluster,
  machine: Pick<DeclaredMachine, "role" | "settings">,
): Promise<Part[]> {
  const { role, settings } = machine;
  const wanted = (settings.snippets ?? []).filter(({ roles }) => roles?.includes(role) ?? true);
  const parts = await Promise.all(
    wanted.map((snippet) => {
      const part = translated.get(snippet) ?? readSnippet(loaded, snippet);
      translated.set(snippet, part);
      return part;
    }),
  );
  for (const part of parts) {
    refuseOurs(part, [...OUR_PATHS, ...(settings.files ?? []).map(({ path }) => path)]);
    refuseUnusedSwap(part, settings);
    refuseTooNew(part, osOf(settings));
  }
  return parts;
}

async function readSnippet(loaded: LoadedCluster, snippet: Snippet): Promise<Part> {
  if ("inline" in snippet) {
    const [block = [], { snippets = [] } = {}] =
      settingsBlocks(loaded.cluster).find(([, settings]) => settings.snippets?.includes(snippet)) ?? [];
    const origin = pathText([...block, "snippets", snippets.indexOf(snippet)]);
    return { origin, config: await translate(snippet.inline, { origin, directory: loaded.directory }) };
  }
  const [origin, path] = [snippet.file, resolvePath(loaded, snippet.file)];
  const text = await readText(path).catch((error: unknown) => {
    if (error instanceof BootkeelError) throw error;
    const fix = "Check the path. A relative one starts from the first cluster file's folder.";
    throw badSnippet(origin, `the snippet cannot be read: ${messageOf(error)}`, fix, "config.missing-file");
  });
  return { origin, config: await translate(text, { origin, directory: dirname(path) }) };
}

function refuseOurs({ origin, config }: Part, ours: readonly string[]): void {
  if (config.ignition?.config?.replace) {
    const message = "ignition.config.replace would throw away the rest of the machine's config";
    throw badSnippet(origin, message, "Use ignition.config.merge.", "snippet.unsupported");
  }
  const { files = [], links = [] } = config.storage ?? {};
  const units = (config.systemd?.units ?? []).filter(({ contents, mask }) => contents !== undefined || mask);
  const paths = [...[...files, ...links].map(({ path }) => path), ...units.map(({ name }) => `${PATHS.units}/${name}`)];
  const taken = paths.find((path) => ours.some((our) => path === our || path.startsWith(`${our}/`)));
  if (taken) throw clash(origin, `it sets ${taken}, which Bootkeel writes from the cluster file`);
}

function refuseTooNew({ origin, config }: Part, os: Os): void {
  if (!usesIgnition(os)) return;
  const { version, feature } = versionNeeded(config);
  const { title, newestIgnition } = SYSTEMS[os.name];
  const newest = newestIgnition?.[os.stream] ?? version;
  if (version <= newest) return;
  const message = `it uses ${feature}, which needs Ignition ${version}, and ${title} ${os.stream} reads up to ${newest}`;
  throw badSnippet(origin, message, "Do that in a unit instead.", "snippet.unsupported");
}

/** Machines have their swap turned off unless the file says otherwise, which would undo the snippet without a word. */
function refuseUnusedSwap({ origin, config }: Part, { swap }: MachineSettings): void {
  const makesSwap =
    config.storage?.filesystems?.some(({ format }) => format === "swap") ||
    config.systemd?.units?.some(({ name, mask, enabled }) => name.endsWith(".swap") && enabled && !mask);
  if (!makesSwap || swap !== undefined) return;
  const fix = "Set swap: keep for these machines, or swap: off if it is not to be used.";
  throw badSnippet(origin, "it sets up swap, which is turned off by default", fix, "config.conflict");
}
