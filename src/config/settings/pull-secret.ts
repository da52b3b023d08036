import { statSync } from "node:fs";
import { tried } from "../../base/errors.ts";
import { isJsonObject, type Json, jsonObjectIn } from "../../base/json.ts";
import type { LoadedCluster } from "../loaded.ts";
import { shown } from "../problem.ts";
import { readUserValues, resolvePath } from "../values.ts";

const FIX =
  'Machines run no credential helper. Write each login as {"auths": {"HOST": {"auth": "BASE64 OF user:password"}}}.';

/** `docker login` on a desktop leaves a file that names registries and keeps their passwords elsewhere. */
export function pullSecretWarnings(loaded: LoadedCluster): string[] {
  const text = readIfThere(loaded);
  if (text === undefined) return [];
  const { auths, credHelpers } = jsonObjectIn(text) ?? {};
  const entries = isJsonObject(auths) ? auths : {};
  const hosts = Object.keys({ ...(isJsonObject(credHelpers) && credHelpers), ...entries });
  const lacking = hosts.filter((host) => !hasLogin(entries[host]));
  if (hosts.length > 0 && lacking.length === 0) return [];
  const which = hosts.length === 0 ? "" : ` for ${lacking.slice(0, 5).map(shown).join(", ")}`;
  return [`${loaded.locate(["pullSecret"])}  pullSecret holds no login${which}. ${FIX}`];
}

function hasLogin(entry: Json | undefined): boolean {
  return isJsonObject(entry) && Boolean(entry.auth || (entry.username && entry.password));
}

/** A command that needs the secret reports why it cannot be read. A pipe can be read only once, and is left for it. */
function readIfThere(loaded: LoadedCluster): string | undefined {
  const source = loaded.cluster.pullSecret;
  return tried(() => {
    if (!source || ("file" in source && !statSync(resolvePath(loaded, source.file)).isFile())) return undefined;
    return readUserValues(loaded).text(source);
  });
}
