import { bundledCode } from "../../base/assets.ts";
import { firstBootIgnition } from "../../boot/ignition/first-boot.ts";
import { bootOf, joinPoolsOf, usesTokens } from "../../config/boot.ts";
import type { Machine } from "../../config/machine.ts";
import { osOf } from "../../config/os.ts";
import type { BootInput, System } from "../../render/input.ts";
import { PLACEHOLDER, placeholderFor } from "../../render/join/placeholder.ts";
import type { Session } from "../session/types.ts";

type Sources = Pick<Session, "loaded" | "values" | "state">;

/** What render needs so that controllers can serve new workers. */
export async function bootInputFor(session: Sources, machines: readonly Machine[]): Promise<BootInput | undefined> {
  const { cluster } = session.loaded;
  if (!usesTokens(cluster)) return undefined;
  const named = bootOf(cluster).secrets === "server" ? machines.filter(({ role }) => role === "worker") : [];
  const systems: Record<string, System> = {};
  for (const machine of named) systems[`machine/${machine.name}`] = await systemOf(session, machine);
  for (const pool of joinPoolsOf(cluster)) {
    systems[`pool/${pool.name}`] = await systemOf(session, placeholderFor(cluster, pool));
  }
  return { clusterId: session.state.clusterId, code: await bundledCode("boot.js"), systems };
}

export async function systemOf(session: Sources, machine: Machine): Promise<System> {
  const options = machine.name === PLACEHOLDER.name ? ({ hostname: false } as const) : {};
  const ignition = JSON.stringify(await firstBootIgnition(session, machine, options));
  return { arch: osOf(machine.settings).architecture, ignition };
}
