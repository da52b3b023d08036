import { join } from "node:path";
import { BootkeelError, messageOf } from "../base/errors.ts";
import { readIfPresent } from "../base/files.ts";
import type { KubeClient } from "../kube/client.ts";
import { collectionPath, withQuery } from "../kube/paths.ts";
import type { ConfigMap } from "../kube/types.ts";
import { watchList } from "../kube/watch.ts";
import { canonicalAddress } from "../net/address.ts";
import { parseCidr } from "../net/cidr.ts";
import { INVENTORY, type Inventory } from "../render/inventory.ts";
import { inventoryText } from "./approver/members.ts";
import { type RoleContext, reconciler } from "./reconciler.ts";
import { replaceFile } from "./system.ts";

export type InventoryListener = (inventory: Inventory) => void;

const CACHE_FILE = "inventory.json";

/** A `reconciler` that waits for the first inventory. Its result takes each new one, and with none just asks for a run. */
export function withInventory(
  context: RoleContext,
  work: (inventory: Inventory) => Promise<unknown>,
): (latest?: Inventory) => void {
  let inventory: Inventory | undefined;
  const ask = reconciler(context, async () => inventory && work(inventory));
  return (latest = inventory) => {
    inventory = latest;
    ask();
  };
}

/** Addresses and ranges end up in commands run as root, so anything else in their place refuses the whole text. */
export function parseInventory(text: string): Inventory {
  try {
    const { version, machines, ...rest } = JSON.parse(text) as Inventory;
    if (version !== 1) throw new Error(`it has format ${version}, and this agent reads format 1`);
    return {
      ...rest,
      version,
      machines: machines.map((entry) => ({
        ...entry,
        addresses: entry.addresses.map(parseAddress),
        podRanges: entry.podRanges.map((range) => parseCidr(range).text),
      })),
    };
  } catch (error) {
    throw new BootkeelError("agent.bad-inventory", `the inventory is ignored: ${messageOf(error)}`, {
      fix: "Run `bootkeel apply`, which writes it again and updates the agents.",
    });
  }
}

function parseAddress(text: string): string {
  const address = canonicalAddress(text);
  if (!address) throw new Error(`${JSON.stringify(text)} is not an address`);
  return address;
}

/** The last inventory seen before this start. It may be old, so it must decide nothing about trust. */
export async function cachedInventory(directory: string): Promise<Inventory | undefined> {
  const text = await readIfPresent(join(directory, CACHE_FILE));
  return text === undefined ? undefined : parseInventory(text);
}

/** Reports each new inventory and caches it. A deleted or unreadable one is not an empty one: the last stays. */
export function followInventory(
  context: RoleContext,
  client: KubeClient,
  directory: string,
  listener: InventoryListener,
): Promise<void> {
  const { log, signal } = context;
  let latest = "";
  const save = reconciler(context, () => replaceFile(join(directory, CACHE_FILE), latest));
  const path = withQuery(collectionPath("v1", "ConfigMap", INVENTORY.namespace), {
    fieldSelector: `metadata.name=${INVENTORY.name}`,
  });

  function onChange([configMap]: readonly ConfigMap[]): void {
    try {
      const text = inventoryText(configMap);
      if (text === undefined || text === latest) return;
      const inventory = parseInventory(text);
      log.info(`${inventory.machines.length} machines`);
      latest = text;
      save();
      listener(inventory);
    } catch (error) {
      log.failure(error);
    }
  }
  return watchList(client, path, onChange, signal, log.failure);
}
