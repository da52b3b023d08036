import { bootCode } from "../../base/assets.ts";
import { firstBootIgnition } from "../../boot/ignition/first-boot.ts";
import { bootOf, joinPoolsOf, usesTokens } from "../../config/boot.ts";
import type { Machine } from "../../config/machine.ts";
import { osOf } from "../../config/os.ts";
import type { BootInput, System } from "../../render/boot/setup.ts";
import { STAND_IN, standInFor } from "../../render/boot/stand-in.ts";
import type { Session } from "../session.ts";

type Sources = Pick<Session, "loaded" | "values" | "state">;

/** What render needs so that controllers can serve new workers. */
export async function bootInputFor(session: Sources, machines: readonly Machine[]): Promise<BootInput | undefined> {
  const { cluster } = session.loaded;
  if (!usesTokens(cluster)) return undefined;
  const named = bootOf(cluster).secrets === "server" ? machines.filter(({ role }) => role === "worker") : [];
  const systems: Record<string, System> = {};
  for (const machine of named) systems[`machine/${machine.name}`] = await systemOf(session, machine);
  for (const pool of joinPoolsOf(cluster)) {
    systems[`pool/${pool.name}`] = await systemOf(session, standInFor(cluster, pool));
  }
  return { clusterId: session.state.clusterId, code: await bootCode(), systems };
}

export async function systemOf(session: Sources, machine: Machine): Promise<System> {
  const options = machine.name === STAND_IN.name ? ({ hostname: false } as const) : {};
  const ignition = JSON.stringify(await firstBootIgnition(session, machine, options));
  return { arch: osOf(machine.settings).architecture, ignition };
}
