import { Command } from "./command.ts";
import type { PlainHosts } from "./plain-hosts.ts";

export interface Firewall {
  /** With those that it comes with on the systems that have it. */
  readonly packages: readonly string[];
  /** Turns it on, with a rule of the user's own. */
  readonly enable: string;
  /** Prints its rules. */
  readonly rules: string;
}

export const FIREWALLD: Firewall = {
  packages: ["firewalld", "network-manager"],
  // A host has no udev, whose rules keep NetworkManager off pods' veths.
  enable: `printf '%s\\n' '[device-pods]' 'match-device=interface-name:veth*' managed=0 >/etc/NetworkManager/conf.d/pods.conf
    systemctl try-reload-or-restart NetworkManager
    systemctl start firewalld; firewall-cmd -q --permanent --add-port=8443/tcp; firewall-cmd -q --reload`,
  rules: "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones; firewall-cmd --get-policies",
};

export const UFW: Firewall = {
  packages: ["ufw", "systemd-resolved"],
  enable: "ufw allow 22/tcp; ufw allow 6443/tcp; ufw logging off; ufw --force enable",
  rules: "ufw show added",
};

/** Which of a controller's ports take a connection from a host, or from `outside`: the gateway, which is no machine of the cluster. */
export async function openPorts(hosts: PlainHosts, from: string, to: string): Promise<string> {
  const script = `for port in 2379 2380 6443 10250; do
    timeout 2 bash -c "exec 3<>/dev/tcp/${hosts.address(to)}/$port && echo $port" 2>/dev/null & done | sort -n | xargs`;
  const said =
    from === "outside" ? new Command(hosts.onNetwork(["sh", "-c", script])).succeeds() : hosts.sh(from, script);
  return (await said).trim();
}
