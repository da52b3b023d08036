import { isSecret, type ResolvedAddons, revealed } from "../../render/addons/resolved.ts";
import type { Manifest } from "../../render/machine-config.ts";

/** What `render` writes for each addon. */
export function addonManifests(
  { addons, concealed }: ResolvedAddons,
  includeSecrets: boolean,
): (Manifest & { readonly mode: number })[] {
  return addons.flatMap(({ name, objects, hooks, secret }) => {
    const all = [...objects.map(({ object }) => object), ...hooks];
    const open = secret ? [] : all.filter((object) => !isSecret(object));
    const shown = includeSecrets ? all.map((object) => revealed(object, concealed)) : open;
    const mode = shown.length > open.length ? 0o600 : 0o644;
    return shown.length > 0 ? [{ name: `addon-${name}`, objects: shown, mode }] : [];
  });
}
