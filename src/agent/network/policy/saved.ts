import { rm } from "node:fs/promises";
import { join } from "node:path";
import { readIfPresent } from "../../../base/files.ts";
import { openStored } from "../../../base/stored.ts";
import { CLOSED_RULES_FILE } from "../../../render/host/policy-names.ts";
import { replaceFile } from "../../system.ts";
import { transaction } from "./nftables.ts";
import { EMPTY_WORLD, type World } from "./objects.ts";
import { type PolicySettings, policyTables } from "./ruleset.ts";

const WORLD_FILE = "policy.json";

/** Keeps what the next boot needs: rules that cut every pod off until the agent runs, and a placeholder for the API. */
export async function saveWorld(directory: string, settings: PolicySettings, world: World): Promise<void> {
  const [closedPath, worldPath] = [join(directory, CLOSED_RULES_FILE), join(directory, WORLD_FILE)];
  if (world.policies.length === 0) {
    for (const path of [closedPath, worldPath]) await rm(path, { force: true });
    return;
  }
  const closed = transaction(policyTables(settings, EMPTY_WORLD, []));
  if ((await readIfPresent(closedPath)) !== closed) await replaceFile(closedPath, closed);
  await replaceFile(worldPath, JSON.stringify({ version: 1, world }));
}

export async function savedWorld(directory: string): Promise<World | undefined> {
  const path = join(directory, WORLD_FILE);
  const text = await readIfPresent(path);
  if (text === undefined) return undefined;
  const fix = "It is written again once the API answers.";
  const codes = { damaged: "agent.damaged-file", newer: "agent.policy-version" };
  const format = { name: path, codes, fields: { world: "object" }, fix, newerFix: fix } as const;
  return openStored<{ world: World }>(text, format).world;
}
