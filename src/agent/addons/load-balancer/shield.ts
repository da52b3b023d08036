import { readIfPresent } from "../../../base/files.ts";
import { canonicalAddress, familyOf } from "../../../net/address.ts";
import { LOAD_BALANCER } from "../../../render/addons/names.ts";
import { type RoleContext, reconciler } from "../../reconciler.ts";
import { exec } from "../../system.ts";

/** keepalived takes an address no sooner than this after noting it. */
const LOOK_EVERY_MS = 1000;
/** A firewall's reload may remove the rules. */
const LOAD_EVERY_MS = 20_000;

/**
 * A Service's address is also one of its holder's own, where sshd, the kubelet and etcd would answer whoever may reach
 * the Service. What kube-proxy has taken for a Service has another destination by now, so all the rest is dropped.
 */
export function shieldRules(held: string): string {
  const addresses = held.split("\n").flatMap((line) => canonicalAddress(line.replace(/\/.*/, "")) ?? []);
  const table = `table inet ${LOAD_BALANCER.table}`;
  const removal = `${table}\ndelete ${table}\n`;
  if (addresses.length === 0) return removal;
  const rules = ([4, 6] as const).flatMap((family) => {
    const own = [...new Set(addresses.filter((address) => familyOf(address) === family))];
    const match = `${family === 4 ? "ip" : "ip6"} daddr { ${own.join(", ")} }`;
    return own.length > 0 ? `    ${match} meta l4proto { tcp, udp, sctp } ct state new drop\n` : [];
  });
  return `${removal}${table} {\n  chain input {\n    type filter hook input priority filter;\n${rules.join("")}  }\n}\n`;
}

/** On every machine, whatever its settings: a pool's instance gets no new ones when the addon is turned on. */
export function startShield(context: RoleContext): void {
  let loaded = { held: "", at: 0 };
  const work = async (): Promise<void> => {
    const held = (await readIfPresent(`${LOAD_BALANCER.heldDirectory}/addresses`)) ?? "";
    if (held === loaded.held && (held === "" || performance.now() - loaded.at < LOAD_EVERY_MS)) return;
    await exec(["nft", "-f", "-"], shieldRules(held));
    loaded = { held, at: performance.now() };
  };
  reconciler(context, work, LOOK_EVERY_MS)();
}
