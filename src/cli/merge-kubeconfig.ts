import { existsSync, statSync } from "node:fs";
import { mkdir, realpath, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { Document, isSeq, parseDocument } from "yaml";
import * as z from "zod";
import { BootkeelError, hasCode, tried } from "../base/errors.ts";
import { replaceFile } from "../base/files.ts";
import { keepOutOfGit } from "../base/git.ts";
import type { JsonObject } from "../base/json.ts";
import type { Named } from "../base/named.ts";
import { readTextIfPresent } from "../base/text.ts";

const SECTIONS = ["clusters", "users", "contexts"] as const;

const entries = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z
    .array(z.looseObject({ name: z.string(), ...shape }))
    .nullish()
    .transform((list) => list ?? []);

const kubeconfigShape = z.looseObject({
  clusters: entries({
    cluster: z.looseObject({ extensions: entries({ extension: z.looseObject({}).nullish().catch(null) }) }).nullish(),
  }),
  users: entries({}),
  contexts: entries({ context: z.looseObject({}).nullish() }),
  "current-context": z.string().nullish(),
});

type Kubeconfig = z.output<typeof kubeconfigShape>;

export interface MergedKubeconfig {
  readonly file: string;
  readonly contexts: readonly string[];
  /** It changes only where there was none. */
  readonly currentContext: string;
}

/** The files that kubectl reads, the first of which wins. */
export function userKubeconfigs(): string[] {
  const listed = (process.env.KUBECONFIG ?? "").split(delimiter).filter((path) => path !== "");
  return listed.length > 0 ? listed : [join(homedir(), ".kube", "config")];
}

/**
 * Adds or refreshes one cluster's entries, and leaves the rest of the file as it was, comments included.
 * `owner` is recorded with them, so that a cluster made again from the same folder may replace its old entries.
 */
export async function mergeKubeconfig(
  kubeconfig: JsonObject,
  owner: string,
  paths: readonly string[],
): Promise<MergedKubeconfig> {
  const ours = kubeconfigShape.parse(kubeconfig);
  const named = paths.find((path) => existsSync(path)) ?? paths[0] ?? "";
  // KUBECONFIG=/dev/null is a common way to have none, and the new file must not take a device's place.
  if (existsSync(named) && !statSync(named).isFile()) throw unreadable(named, "is not a regular file");
  await mkdir(dirname(named), { recursive: true, mode: 0o700 });
  return withKubectlLock(named, async () => {
    const others = await Promise.all(paths.filter((path) => path !== named).map(read));
    const { document, content } = await read(named);
    const all = [content, ...others.map((other) => other.content)];
    refuseClashes(ours, owner, all, named);
    for (const { cluster } of ours.clusters) cluster?.extensions.push({ name: "bootkeel", extension: { owner } });
    for (const { name, context } of ours.contexts) {
      const namespace = content.contexts.find((earlier) => earlier.name === name)?.context?.namespace;
      if (context && namespace) context.namespace = namespace;
    }
    for (const section of SECTIONS) put(document, section, ours[section], content[section]);
    const chosen = all.map((each) => each["current-context"]).find(Boolean);
    const currentContext = chosen ?? ours["current-context"] ?? "";
    if (!chosen) document.set("current-context", currentContext);
    // Through a link, which dotfile managers make.
    const file = existsSync(named) ? await realpath(named) : named;
    await keepOutOfGit(file);
    await replaceFile(file, document.toString({ lineWidth: 0 }), 0o600);
    return { file: named, contexts: ours.contexts.map(({ name }) => name), currentContext };
  });
}

async function read(path: string): Promise<{ document: Document; content: Kubeconfig }> {
  const options = { compat: "yaml-1.1" };
  const parsed: Document = parseDocument((await readTextIfPresent(path)) ?? "", options);
  // An alias with no anchor is found only by `toJS`.
  const value: unknown = parsed.errors.length === 0 ? tried(() => parsed.toJS()) : undefined;
  const document = value === null ? new Document({ apiVersion: "v1", kind: "Config" }, options) : parsed;
  const content = kubeconfigShape.safeParse(value === null ? {} : value).data;
  if (content) return { document, content };
  throw unreadable(path, "is not a kubeconfig that can be read");
}

function unreadable(where: string, message: string): BootkeelError {
  const fix = "Mend it, or set KUBECONFIG to another file. Nothing was changed.";
  return new BootkeelError("kubeconfig.unreadable", message, { where, fix });
}

function put(document: Document, section: string, ours: readonly Named[], existing: readonly Named[]): void {
  const list = document.get(section);
  if (!isSeq(list) || list.items.length === 0) document.set(section, document.createNode([]));
  for (const entry of ours) {
    const index = existing.findIndex(({ name }) => name === entry.name);
    if (index < 0) document.addIn([section], document.createNode(entry));
    else document.setIn([section, index], document.createNode(entry));
  }
}

function refuseClashes(ours: Kubeconfig, owner: string, files: readonly Kubeconfig[], where: string): void {
  const CA = "certificate-authority-data";
  const isOurs = ({ cluster }: Kubeconfig["clusters"][number]): boolean =>
    cluster?.[CA] === ours.clusters[0]?.cluster?.[CA] ||
    cluster?.extensions.some(({ name, extension }) => name === "bootkeel" && extension?.owner === owner) === true;
  const clusters = files.flatMap((file) => file.clusters);
  const ourClusters = new Set<unknown>(clusters.filter(isOurs).map(({ name }) => name));
  const contexts = files.flatMap((file) => file.contexts).filter(({ context }) => !ourClusters.has(context?.cluster));
  const taken: Readonly<Record<(typeof SECTIONS)[number], readonly unknown[]>> = {
    clusters: clusters.filter((cluster) => !isOurs(cluster)).map(({ name }) => name),
    users: contexts.map(({ context }) => context?.user),
    contexts: contexts.map(({ name }) => name),
  };
  const clashes = SECTIONS.flatMap((section) =>
    ours[section]
      .filter(({ name }) => taken[section].includes(name))
      .map(({ name }) => `${section.slice(0, -1)} ${name}`),
  );
  if (clashes.length === 0) return;
  throw new BootkeelError("kubeconfig.name-taken", `another cluster already uses ${clashes.join(", ")}`, {
    where,
    fix: "Nothing was changed. Delete those with kubectl config, or keep this cluster apart: bootkeel kubeconfig > FILE",
  });
}

/** kubectl holds `FILE.lock` while it writes. */
async function withKubectlLock<T>(file: string, work: () => Promise<T>): Promise<T> {
  const lock = `${file}.lock`;
  await writeFile(lock, "", { flag: "wx" }).catch((error: unknown) => {
    if (!hasCode(error, "EEXIST")) throw error;
    const fix = `Try again. If nothing is writing it, remove ${lock}.`;
    throw new BootkeelError("kubeconfig.locked", "another program is writing it", { where: file, fix });
  });
  try {
    return await work();
  } finally {
    await rm(lock, { force: true });
  }
}
