import { commandLine } from "../../render/components/unit.ts";
import { UNITS } from "../../render/paths.ts";

export const GUARD_UNIT = "bootkeel-metadata-guard.service";

/** It runs at each boot, before any pod can. */
export function guardUnit(addresses: readonly string[]): string {
  return `[Unit]
Description=Keep pods from the metadata service
After=nftables.service
Before=${UNITS.kubelet}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=${commandLine(["/bin/sh", "-ec", guardScript(addresses)])}

[Install]
WantedBy=multi-user.target
RequiredBy=${UNITS.kubelet}
`;
}

/**
 * Pods' packets are forwarded and the machine's own are not. Some clouds answer DNS at the same address, and Azure's
 * health probes come from it.
 */
export function guardScript(addresses: readonly string[]): string {
  const table = "inet metadata_guard";
  const rules = addresses.map(
    (address) => `ip${address.includes(":") ? "6" : ""} daddr ${address} ct direction original tcp dport != 53 reject;`,
  );
  const chain = `chain forward { type filter hook forward priority -10; ${rules.join(" ")} }`;
  return `printf '%s\\n' 'add table ${table}' 'flush table ${table}' 'table ${table} { ${chain}; }' | nft -f -`;
}
