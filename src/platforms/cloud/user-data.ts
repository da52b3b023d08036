import { BadInput } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { quote } from "../../base/shell.ts";
import { type FirstBootContext, firstBootIgnition, firstBootParts } from "../../boot/ignition/first-boot.ts";
import { mergeParts, type Part } from "../../boot/ignition/merge.ts";
import type { Fragment } from "../../boot/ignition/spec.ts";
import type { DeclaredMachine } from "../../config/machine.ts";
import { LOGIN_USER } from "../../config/os.ts";
import { PATHS } from "../../render/paths.ts";
import { type Cloud, type Image, takesIgnition } from "./model.ts";
import { GUARD_UNIT, guardUnit } from "./units.ts";

export type Subject = Pick<DeclaredMachine, "name" | "role" | "settings">;

export async function authorizedKeysFor(context: FirstBootContext, machine: Subject): Promise<string[]> {
  const [own] = await firstBootParts(context, { ...machine, settings: { ...machine.settings, snippets: [] } });
  return own?.config.passwd?.users?.[0]?.sshAuthorizedKeys ?? [];
}

export async function refuseKeyless(context: FirstBootContext, machines: readonly Subject[]): Promise<void> {
  for (const machine of machines) {
    if ((await authorizedKeysFor(context, machine)).length > 0) continue;
    throw new BadInput("cloud.no-ssh-key", `${machine.name} would let nobody log in`, {
      where: context.loaded.locate(["machineDefaults"]),
      fix: "Set machineDefaults.os.authorizedKeys, or an ssh.identityFile that has its .pub file beside it.",
    });
  }
}

/** Enough for `apply` to log in, and no secret. */
export async function machineUserData(
  cloud: Cloud,
  context: FirstBootContext,
  machine: Subject,
  image: Image,
): Promise<string> {
  const text = takesIgnition(image)
    ? JSON.stringify(await firstBootIgnition(context, machine, { extra: [unitsPart(cloud, image)] }))
    : debianScript(cloud, await authorizedKeysFor(context, machine));
  return withinLimit(cloud, machine.name, text);
}

/** The pool's token, and where to fetch the rest with it. */
export function groupUserData(cloud: Cloud, pool: string, pointer: JsonObject, image: Image): string {
  const { version: _, ...ignition } = pointer.ignition as JsonObject;
  const parts = [{ origin: "the pool's pointer", config: { ignition } as Fragment }, unitsPart(cloud, image)];
  return withinLimit(cloud, `pool ${pool}`, JSON.stringify(mergeParts(parts)));
}

function unitsPart(cloud: Cloud, image: Image): Part {
  const all = { [GUARD_UNIT]: guardUnit(cloud.metadataAddresses), ...cloud.units?.[image.os] };
  const units = Object.entries(all).map(([name, contents]) => ({ name, enabled: true, contents }));
  return { origin: "the cloud's own units", config: { systemd: { units } } };
}

/** A script, since not every image has cloud-init. Some clouds run it at every boot. */
function debianScript(cloud: Cloud, keys: readonly string[]): string {
  const home = `/home/${LOGIN_USER}`;
  return `#!/bin/sh
set -eu
id ${LOGIN_USER} >/dev/null 2>&1 || useradd --create-home --shell /bin/bash --password '*' ${LOGIN_USER}
echo '${LOGIN_USER} ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/bootkeel
install -d -m 700 -o ${LOGIN_USER} ${home}/.ssh
printf '%s\\n' ${keys.map(quote).join(" ")} >${home}/.ssh/authorized_keys
until command -v nft >/dev/null; do
  { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes nftables; } || sleep 5
done
printf %s ${quote(guardUnit(cloud.metadataAddresses))} >${PATHS.units}/${GUARD_UNIT}
systemctl enable --now ${GUARD_UNIT}
`;
}

function withinLimit({ userDataLimit }: Cloud, where: string, text: string): string {
  const size = Buffer.byteLength(text);
  if (size <= userDataLimit) return text;
  const message = `its user data has ${size} bytes, and the cloud takes ${userDataLimit}`;
  const fix = "Nothing was made. Move large files from snippets to `files`, which go over SSH.";
  throw new BadInput("cloud.user-data-too-large", message, { where, fix });
}
