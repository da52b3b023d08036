import { POLICY_TABLE } from "../../../render/host/policy-names.ts";
import { type Exec, nftTables } from "../../system.ts";
import { TABLE_FAMILIES, type Table, transaction } from "./nftables.ts";

export interface Loader {
  /** Puts the tables in the kernel, and says whether that was needed. With `verify` it also looks for damage. */
  load(tables: readonly Table[], verify?: boolean): Promise<boolean>;
  /** Says whether there was anything to remove. */
  remove(): Promise<boolean>;
}

export function loader(exec: Exec): Loader {
  let loaded: { readonly text: string; readonly listing: string } | undefined;
  // One call of nft cannot list two tables.
  const listOne = (family: string): Promise<string> => exec(["nft", "--terse", "list", "table", family, POLICY_TABLE]);
  const list = async (): Promise<string> => (await Promise.all(TABLE_FAMILIES.map(listOne))).join("");

  return {
    async load(tables, verify = false) {
      const text = transaction(tables);
      const present = verify || !loaded ? await list().catch(() => "") : loaded.listing;
      if (loaded?.text === text && loaded.listing === present) return false;
      loaded = undefined;
      await exec(["nft", "-f", "-"], transaction(tables, present));
      loaded = { text, listing: await list() };
      return true;
    },
    async remove() {
      loaded = undefined;
      const ours = (await nftTables(exec)).filter((table) => table.endsWith(` ${POLICY_TABLE}`));
      if (ours.length > 0) await exec(["nft", "-f", "-"], ours.map((table) => `delete table ${table}\n`).join(""));
      return ours.length > 0;
    },
  };
}
