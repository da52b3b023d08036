import { BootkeelError } from "../../base/errors.ts";
import { allOf } from "../../base/promises.ts";
import type { Secret } from "../../base/secret.ts";
import type { Addon, Chart } from "../../config/cluster.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { resolvePath } from "../../config/values.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { chartFile, manifestFile } from "../../release/addons/files.ts";
import { fetchAddonImage, type SuppliedImage } from "../../release/addons/images.ts";
import type { AddonSource } from "../../release/addons/source.ts";
import { cachedAnswer } from "../../release/cache.ts";
import { shownUrl } from "../../release/remote/route.ts";
import type { AddonContext, BuiltinAddon, ManifestUrl } from "../../render/addons/addon.ts";
import { combined, type Draft, fitted, refusal } from "../../render/addons/combine.ts";
import { builtinAddons } from "../../render/addons/index.ts";
import { imagesIn, withContainers } from "../../render/addons/pod-images.ts";
import { CONCEALED, type ResolvedAddons } from "../../render/addons/resolved.ts";
import { contextOf } from "../../render/context.ts";
import type { RenderInput } from "../../render/input.ts";
import { type ChartValues, renderChart, valuesOf } from "./chart.ts";
import { badManifest, documentsIn, objectsAt, objectsOf, textAt } from "./documents.ts";

/** Large sets of CRDs take seconds to read as YAML. */
const PARSED_LIFETIME_MS = 30 * 86_400_000;

interface Loading {
  readonly loaded: LoadedCluster;
  readonly context: AddonContext;
  readonly source: AddonSource;
  readonly files: ResolvedAddons["files"][number][];
}

export async function loadAddons(
  loaded: LoadedCluster,
  input: RenderInput,
  source: AddonSource,
  system: readonly KubeObject[],
): Promise<ResolvedAddons> {
  const concealed = new Map<string, Secret>();
  const conceal = (secret: Secret): string => {
    concealed.set(CONCEALED + secret.digest, secret);
    return CONCEALED + secret.digest;
  };
  const loading: Loading = { loaded, context: { ...contextOf(input), conceal }, source, files: [] };
  const builtins = builtinAddons(loaded.cluster);
  const custom = loaded.cluster.addons.custom ?? {};
  const drafts = (
    await allOf([
      ...builtins.map((addon) => unlessOffline(source, addon.name, builtinDraft(loading, addon))),
      ...Object.entries(custom).map(([name, addon]) => unlessOffline(source, name, customDraft(loading, name, addon))),
    ])
  ).flat();

  const supplied: SuppliedImage[] = [];
  const finished: Draft[] = [];
  // One at a time, since conda's tools lock their own cache.
  for (const draft of drafts.map((each) => fitted(each, drafts))) {
    const users = Object.hasOwn(custom, draft.name) ? custom[draft.name] : undefined;
    const images = new Map<string, SuppliedImage>();
    for (const image of new Set([...draft.objects.flatMap(imagesIn), ...(users?.images ?? [])])) {
      images.set(image, await fetchAddonImage(source, image, !users));
    }
    const artifacts = (object: KubeObject): KubeObject =>
      withContainers(object, (written) => {
        const { reference = written, loaded: sideLoaded } = images.get(written) ?? {};
        return { image: reference, ...(sideLoaded && { imagePullPolicy: "IfNotPresent" }) };
      });
    supplied.push(...images.values());
    finished.push({ ...draft, objects: draft.objects.map(artifacts), again: draft.again?.map(artifacts) });
  }
  const images = new Map(supplied.flatMap(({ loaded: image }) => (image ? [[`${image.storeNames}`, image]] : [])));
  const files = loading.files.sort((a, b) => (a.name < b.name ? -1 : 1));
  return { addons: combined(finished, system), images: [...images.values()], files, concealed };
}

async function unlessOffline(source: AddonSource, name: string, draft: Promise<Draft>): Promise<Draft[]> {
  try {
    return [await draft];
  } catch (error) {
    const lacking = error instanceof BootkeelError && ["addon.not-fetched", "addon.no-helm"].includes(error.code);
    if (!source.offline || !lacking) throw error;
    source.task.emit({ type: "warning", message: `The addon ${name} is left out: ${error.message}. ${error.fix}` });
    return [];
  }
}

async function builtinDraft(loading: Loading, addon: BuiltinAddon): Promise<Draft> {
  const { context } = loading;
  const key = addon.name.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
  const head = { ...addon, where: loading.loaded.locate(["addons", key]), secret: false };
  const fetched = (await allOf(addon.manifests?.(context).map((url) => objectsFrom(loading, url)) ?? [])).flat();
  const chart = addon.chart?.(context);
  const [first, second] = chart ? await chartObjects(loading, head, chart, chart) : [[]];
  return {
    ...head,
    objects: addon.objects(context, [...fetched, ...first]),
    again: second && addon.objects(context, [...fetched, ...second]),
  };
}

async function customDraft(loading: Loading, name: string, addon: Addon): Promise<Draft> {
  const { loaded, context } = loading;
  const head = {
    ...addon,
    name,
    where: loaded.locate(["addons", "custom", name]),
    // Built-in addons are named there by their keys.
    after: addon.after?.map((key) => key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)),
    secret: addon.secretValues !== undefined,
  };
  if (builtinAddons(loaded.cluster).some((other) => other.name === name)) {
    throw refusal(head, "addon.clash", "one of Bootkeel's own has that name", { fix: "Give yours another." });
  }
  const manifests = (addon.manifests ?? []).map((place) =>
    place.includes("://") ? objectsFrom(loading, { url: place }) : objectsAt(resolvePath(loaded, place)),
  );
  const objects = [...(await allOf(manifests)).flat(), ...objectsOf(addon.objects ?? [], head.where)];
  if (!addon.chart) return { ...head, objects };
  const [first, second] = await chartObjects(loading, head, addon.chart, await valuesOf(loaded, context.values, addon));
  return { ...head, objects: [...objects, ...first], again: second && [...objects, ...second] };
}

async function objectsFrom({ source, files }: Loading, manifest: ManifestUrl): Promise<KubeObject[]> {
  const file = await manifestFile(source, manifest);
  const name = shownUrl(manifest.url);
  files.push({ ...file, name });
  return cachedAnswer(`objects ${file.sha256}`, PARSED_LIFETIME_MS, source.task.signal, async () => {
    const objects = objectsOf(documentsIn(await textAt(file.path), name), name);
    if (objects.length === 0) throw badManifest(name, "it holds no objects", "Check the URL.");
    return objects;
  });
}

async function chartObjects(
  { loaded, source, files }: Loading,
  addon: Pick<Draft, "name" | "where" | "namespace">,
  { repo, name, version = "" }: Chart,
  { values, hidden }: ChartValues,
): ReturnType<typeof renderChart> {
  const file = repo === undefined ? undefined : await chartFile(source, { repo, name, version });
  if (file) files.push({ ...file, name: `the chart ${name} ${version}` });
  const path = file?.path ?? resolvePath(loaded, name);
  const { kubernetes } = source.release;
  return renderChart(
    addon,
    { path, namespace: addon.namespace ?? "default", kubernetes, values, hidden },
    source.task.signal,
  );
}
