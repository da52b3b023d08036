import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { expect } from "vitest";
import type { World } from "../../../src/agent/network/policy/objects.ts";
import type { KubeClient } from "../../../src/kube/client.ts";
import { collectionPath, objectPath } from "../../../src/kube/paths.ts";
import type { Stored } from "../../../src/kube/types.ts";
import { type Case, cases, type Places } from "./cases.ts";
import { type Party, wrongCells } from "./matrix.ts";

const KIND = { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy" };

/** Two nodes with the cast's pods on them, real or not. */
export interface Stage {
  readonly admin: KubeClient;
  readonly places: Places;
  readonly parties: readonly Party[];
  /** Each agent's policy.json, which it writes once the rules are in the kernel. Empty where there is none. */
  saved(): Promise<string[]>;
}

let serial = 0;

/** Makes these the cluster's only policies, and waits until both nodes enforce them. */
export async function setPolicies({ admin, saved }: Stage, policies: Case["policies"]): Promise<void> {
  const old = await admin.list<Stored>(collectionPath(KIND.apiVersion, KIND.kind));
  const objects = policies.map(([namespace, spec]) => ({
    ...KIND,
    metadata: { namespace, name: `p${serial++}` },
    spec,
  }));
  await Promise.all(objects.map((object) => admin.apply(object)));
  await Promise.all(old.map(({ metadata }) => admin.delete(objectPath({ ...KIND, metadata }))));

  const namesIn = (text: string): string[] => {
    const world: World | undefined = text === "" ? undefined : JSON.parse(text).world;
    return world?.pods.length === 0 ? ["no pods yet"] : (world?.policies.map(({ name }) => name).sort() ?? []);
  };
  const names = objects.map(({ metadata }) => metadata.name).sort();
  const deadline = performance.now() + 20_000;
  const enforced = async (): Promise<string[][]> => (await saved()).map(namesIn);
  while (performance.now() < deadline && !isDeepStrictEqual(await enforced(), [names, names])) await sleep(15);
  expect(await enforced()).toEqual([names, names]);
}

/** Goes through the whole table, and reports every case that is wrong. */
export async function expectTable(stage: Stage): Promise<void> {
  const table = cases(stage.places);
  expect(table.length).toBeGreaterThanOrEqual(40);
  const wrong: Record<string, string[]> = {};
  for (const { name, policies, expected } of table) {
    await setPolicies(stage, policies);
    const cells = await wrongCells(stage.parties, expected);
    if (cells.length > 0) wrong[name] = [`${cells.length} cells`, ...cells.slice(0, 30)];
    if (Object.keys(wrong).length >= 5) break;
  }
  expect(wrong).toEqual({});
}
