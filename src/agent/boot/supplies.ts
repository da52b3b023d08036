import { existsSync } from "node:fs";
import { join } from "node:path";
import { Secret } from "../../base/secret.ts";
import type { ConfigClient } from "../../boot/server/client.ts";
import { BOOT_PATHS } from "../../boot/server/ticket.ts";
import type { Arch, Blob, Supply } from "../../release/release.ts";
import type { ResolvedAddons } from "../../render/addons/resolved.ts";
import type { Setup } from "../../render/boot/setup.ts";
import { addonPart, type Part, stockItem } from "../../render/boot/stock.ts";

/** The release and the addons as the executor takes them, with each archive fetched when it is first needed. */
export function suppliesOf(setup: Setup, client: ConfigClient): { supply: Supply; addons: ResolvedAddons } {
  const { addons = [], concealed = {} } = setup.addons ?? {};
  const fetched = new Map<string, Promise<void>>();

  async function fetch(part: Part, arch: Arch): Promise<Blob> {
    const { id } = stockItem(setup.release, part, arch);
    const blob = setup.blobs[id];
    if (!blob) throw new TypeError(`the setup lacks ${id}`);
    const path = join(BOOT_PATHS.blobs, blob.sha256);
    if (!fetched.has(path) && !existsSync(path)) fetched.set(path, client.download(blob.sha256, path));
    await fetched.get(path);
    return { ...blob, path };
  }

  return {
    supply: {
      program: (name, arch) => fetch({ kind: "program", name }, arch),
      image: (name, arch) => fetch({ kind: "image", name }, arch),
    },
    addons: {
      addons,
      images: setup.addonImages.map((image) => ({ ...image, archive: (arch) => fetch(addonPart(image), arch) })),
      files: [],
      concealed: new Map(Object.entries(concealed).map(([standIn, text]) => [standIn, Secret.of(text)])),
    },
  };
}
