import type { StoredFormat } from "../base/stored.ts";
import { MEMBERS_KEY } from "../render/boot/joining.ts";
import { INVENTORY } from "../render/inventory.ts";

const { namespace, name, key } = INVENTORY;
const codes = { damaged: "inventory.damaged", newer: "inventory.newer-format" };
const newerFix = "Upgrade Bootkeel, and run `bootkeel apply`.";

export const INVENTORY_FORMAT: StoredFormat = {
  name: `${key} in the ConfigMap ${namespace}/${name}`,
  codes,
  fields: { machines: "array" },
  fix: "Run `bootkeel apply`, which writes it again.",
  newerFix,
};

export const MEMBERS_FORMAT: StoredFormat = {
  name: `${MEMBERS_KEY} in the ConfigMap ${namespace}/${name}`,
  codes,
  fields: { members: "array" },
  fix: `Agents keep the last inventory meanwhile. Put it back with \`kubectl -n ${namespace} edit configmap ${name}\`, or remove that key there and replace the instances that joined by themselves, whose Nodes are then deleted.`,
  newerFix,
};
