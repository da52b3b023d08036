import type { JsonObject } from "../../../src/base/json.ts";
import type { PlainHosts } from "../plain-hosts.ts";
import type { System } from "./system.ts";

/** What the rows on plain hosts have in common. The first host is the controller. */
export async function systemOn(hosts: PlainHosts, names: System["names"], keys: JsonObject = {}): Promise<System> {
  const reboot = async (): Promise<void> => {
    await hosts.powerOff(...names);
    await hosts.powerOn(...names);
  };
  // What systemd itself writes at a second boot is no leftover.
  await reboot();
  // sudo itself leaves a marker in a user's home at first use.
  await onEach(hosts, "systemctl is-system-running --wait || true; runuser -u admin -- sudo true");
  const machines = names.map((name) => hosts.machine(name, name === names[0] ? "control-plane" : "worker"));
  const sh = (name: string, script: string): Promise<string> => hosts.sh(name, script);
  return { network: hosts, names, cluster: { machines, ...keys }, patienceSeconds: 90, sh, reboot };
}

export function onEach(hosts: PlainHosts, script: string): Promise<string[]> {
  return Promise.all(hosts.names.map((name) => hosts.sh(name, script)));
}
