import { sha256 } from "../../base/digest.ts";
import type { Task } from "../../base/events.ts";
import type { Arch, Blob, ImageName, ProgramName, Release, Supply } from "../../release/release.ts";
import type { MachineConfig } from "../machine-config.ts";

/** On controllers: archives named by their digests, and a link to each that is named by its `id`. */
export const STOCK_DIRECTORY = "/opt/bootkeel/stock";

export type Part =
  { readonly kind: "program"; readonly name: ProgramName } | { readonly kind: "image"; readonly name: ImageName };

/** A program or image for a machine that fetches its own. The id is known without fetching anything. */
export type StockItem = Part & { readonly arch: Arch; readonly id: string };

export function stockItem(release: Release, part: Part, arch: Arch): StockItem {
  const identity =
    part.kind === "program" ? release.programs[part.name].directory : release.images[part.name].storeName;
  return { ...part, arch, id: [part.kind, part.name, arch, sha256(identity).slice(0, 12)].join("-") };
}

/** All that a machine installs, and all that it keeps for others. */
export function needsOf(release: Release, { components, stock = [] }: MachineConfig, arch: Arch): StockItem[] {
  const parts = components.flatMap(({ programs, images }): Part[] => [
    ...programs.map((name) => ({ kind: "program", name }) as const),
    ...images.map((name) => ({ kind: "image", name }) as const),
  ]);
  return distinct([...parts.map((part) => stockItem(release, part, arch)), ...stock]);
}

export function distinct(items: readonly StockItem[]): StockItem[] {
  return [...new Map(items.map((item) => [item.id, item])).values()];
}

export function blobOf(supply: Supply, item: StockItem, task: Task): Promise<Blob> {
  return item.kind === "program"
    ? supply.program(item.name, item.arch, task)
    : supply.image(item.name, item.arch, task);
}
