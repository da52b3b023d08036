import { expect, test } from "vitest";
import { transaction } from "./nftables.ts";

test("no set has a lone `type`, which would crash the older nft in kube-proxy's image", () => {
  const keys = [["ifname"], ["ipv4_addr"], ["ipv6_addr"], ["ifname", "ipv4_addr"]] as const;
  const sets = keys.map((key, index) => ({ name: `s${index}`, key, elements: [] }));
  expect(transaction([{ family: "inet", sets, chains: [] }]).match(/(?<=\{ ).*(?=; \})/g)).toEqual([
    "typeof iifname",
    "typeof ip saddr",
    "typeof ip6 saddr",
    "type ifname . ipv4_addr",
  ]);
});
