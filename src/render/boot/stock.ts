import { sha256 } from "../../base/digest.ts";
import type { Task } from "../../base/events.ts";
import type { LoadedImage } from "../../release/addons/supply.ts";
import type { Arch, Blob, ImageName, ProgramName, Release, Supply } from "../../release/release.ts";
import type { MachineConfig } from "../machine-config.ts";

/** On controllers: archives named by their digests, and a link to each that is named by its `id`. */
export const STOCK_DIRECTORY = "/opt/bootkeel/stock";

/** An image that addons need on every machine. */
export type AddonImage = Omit<LoadedImage, "archive">;

export type Part =
  | { readonly kind: "program"; readonly name: ProgramName }
  | { readonly kind: "image"; readonly name: ImageName }
  /** `name` is the image's identity. */
  | { readonly kind: "addon"; readonly name: string; readonly storeNames: readonly string[] };

/** A program or image for a machine that fetches its own. The id is known without fetching anything. */
export type StockItem = Part & { readonly arch: Arch; readonly id: string };

export function stockItem(release: Release, part: Part, arch: Arch): StockItem {
  const label = part.kind === "addon" ? part.kind : `${part.kind}-${part.name}`;
  return { ...part, arch, id: `${label}-${arch}-${sha256(versionOf(release, part)).slice(0, 12)}` };
}

function versionOf({ programs, images }: Release, part: Part): string {
  if (part.kind === "addon") return [part.name, ...part.storeNames].join(" ");
  return part.kind === "program" ? programs[part.name].directory : images[part.name].storeName;
}

export function addonPart({ identity, storeNames }: AddonImage): Part {
  return { kind: "addon", name: identity, storeNames };
}

/** All that a machine installs, and all that it keeps for others. */
export function needsOf(
  { release, addonImages }: { readonly release: Release; readonly addonImages: readonly AddonImage[] },
  { components, stock = [] }: MachineConfig,
  arch: Arch,
): StockItem[] {
  const parts = components.flatMap(({ programs, images }): Part[] => [
    ...programs.map((name) => ({ kind: "program", name }) as const),
    ...images.map((name) => ({ kind: "image", name }) as const),
  ]);
  return distinct([
    ...[...parts, ...addonImages.map(addonPart)].map((part) => stockItem(release, part, arch)),
    ...stock,
  ]);
}

export function distinct(items: readonly StockItem[]): StockItem[] {
  return [...new Map(items.map((item) => [item.id, item])).values()];
}

export function blobOf(
  supply: Supply,
  addonImages: readonly LoadedImage[],
  item: StockItem,
  task: Task,
): Promise<Blob> {
  if (item.kind === "program") return supply.program(item.name, item.arch, task);
  if (item.kind === "image") return supply.image(item.name, item.arch, task);
  const image = addonImages.find(({ identity }) => identity === item.name);
  if (!image) throw new TypeError(`no addon has the image ${item.name}`);
  return image.archive(item.arch, task);
}
