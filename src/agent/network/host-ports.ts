import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type JsonObject, jsonObjectIn } from "../../base/json.ts";
import type { Log } from "../log.ts";
import type { Exec } from "../system.ts";
import { ATTACHMENT_FOLDERS, type CniRecord, readCniRecords } from "./policy/attachments.ts";

/** A pod that is being removed loses its rules a moment before its record. */
const SETTLE_MS = 1000;

/** A pod with host ports, and the call to the portmap plugin that made them. */
interface Mapping {
  readonly id: string;
  readonly families: readonly ("ip" | "ip6")[];
  readonly variables: readonly string[];
  readonly input: string;
}

/** The result makes that call again for each pod whose rules have gone. The runtime makes it only when the pod starts. */
export function hostPortKeeper(
  log: Log,
  portmap: string,
  exec: Exec,
  folder = ATTACHMENT_FOLDERS.results,
): () => Promise<void> {
  const restored = new Map<string, Mapping>();
  const call = (command: "ADD" | "DEL", { variables, input }: Mapping): Promise<string> =>
    exec(["env", `CNI_COMMAND=${command}`, `CNI_PATH=${dirname(portmap)}`, ...variables, portmap], input);

  return async () => {
    const mappings = await readMappings(folder);
    for (const [id, mapping] of restored) {
      if (mappings.some((each) => each.id === id)) continue;
      // Had its pod just lost them for good, the rules would hold the port for an address that is gone.
      await call("DEL", mapping);
      restored.delete(id);
    }
    if ((await withoutRules(mappings, exec)).length === 0) return;
    await sleep(SETTLE_MS);
    for (const mapping of await withoutRules(await readMappings(folder), exec)) {
      restored.set(mapping.id, mapping);
      await call("DEL", mapping);
      await call("ADD", mapping);
      log.info(`put back the host ports of the sandbox ${mapping.id.slice(0, 12)}`);
    }
  };
}

/** The plugin uses iptables where it can, and else nftables. Either way its rules name the container. */
async function withoutRules(mappings: readonly Mapping[], exec: Exec): Promise<Mapping[]> {
  const rules = new Map<string, string>();
  for (const family of new Set(mappings.flatMap(({ families }) => families))) {
    const nat = await exec([`${family}tables`, "-w", "-t", "nat", "-S"]).catch(() => "");
    const hooked = /^-A PREROUTING .*-j CNI-HOSTPORT-DNAT$/m.test(nat);
    rules.set(family, hooked ? nat : await exec(["nft", "list", "table", family, "cni_hostport"]).catch(() => ""));
  }
  return mappings.filter(({ id, families }) => families.some((family) => !rules.get(family)?.includes(id)));
}

async function readMappings(folder: string): Promise<Mapping[]> {
  return (await readCniRecords(folder)).flatMap((record) => mappingOf(record) ?? []);
}

function mappingOf({ containerId, ifName, config, capabilityArgs, result }: CniRecord): Mapping | undefined {
  const { portMappings } = capabilityArgs ?? {};
  const namespace = result?.interfaces?.find(({ sandbox }) => sandbox)?.sandbox;
  // Records outlive a power cut, and network namespaces do not.
  if (!portMappings?.length || !namespace || !existsSync(namespace)) return undefined;
  const { name, cniVersion, plugins } = jsonObjectIn(Buffer.from(config, "base64").toString()) ?? {};
  const plugin = (plugins as JsonObject[] | undefined)?.find(({ type }) => type === "portmap");
  if (!plugin) return undefined;
  const familyOf = (address: string): "ip" | "ip6" => (address.includes(":") ? "ip6" : "ip");
  return {
    id: containerId,
    families: (result?.ips ?? [])
      .map(({ address }) => familyOf(address))
      .filter((family) => portMappings.some(({ HostIP }) => !HostIP || familyOf(HostIP) === family)),
    variables: [`CNI_CONTAINERID=${containerId}`, `CNI_NETNS=${namespace}`, `CNI_IFNAME=${ifName}`],
    input: JSON.stringify({ ...plugin, name, cniVersion, prevResult: result, runtimeConfig: { portMappings } }),
  };
}
