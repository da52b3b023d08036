import { assignments } from "../../base/shell.ts";
import { AGENT_STATE_DIRECTORY } from "../agent-config.ts";
import { VIP_INTERFACE_PATH } from "../components/keepalived.ts";
import { PATHS } from "../paths.ts";
import firewall from "./firewall.sh?raw";
import journal from "./journal.sh?raw";
import kernel from "./kernel.sh?raw";
import links from "./links.sh?raw";
import main from "./main.sh?raw";
import { AGENT_PEERS_PATH, GUARD_TABLE, SERVER_PEERS_PATH } from "./peers.ts";
import { CLOSED_RULES_FILE, POLICY_TABLE } from "./policy-names.ts";
import rules from "./rules.sh?raw";
import system from "./system.sh?raw";

/** The files that the script reads. */
export const HOST_SETTINGS = {
  variables: "/etc/bootkeel/host.env",
  sysctls: "/etc/sysctl.d/99-zz-bootkeel.conf",
  trustedCAs: "/etc/bootkeel/trusted-cas.pem",
} as const;

const HEAD = `#!/bin/sh
# prepare-host            prepares this machine for Kubernetes
# prepare-host firewall   sets only its forwarding, rules, routes and firewall
# prepare-host check      prints what of those is missing
# prepare-host undo       takes back what it changed
`;

const NAMES = assignments({
  variables_file: HOST_SETTINGS.variables,
  sysctls_file: HOST_SETTINGS.sysctls,
  trusted_cas_file: HOST_SETTINGS.trustedCAs,
  server_peers_file: SERVER_PEERS_PATH,
  agent_peers_file: AGENT_PEERS_PATH,
  closed_rules_file: `${AGENT_STATE_DIRECTORY}/${CLOSED_RULES_FILE}`,
  vip_interface_file: VIP_INTERFACE_PATH,
  etcd_mount_guard: PATHS.etcdMountGuard,
  etcd_log_guard: PATHS.etcdLogGuard,
  manifests: PATHS.manifests,
  shared_cni_plugins: PATHS.sharedCniPlugins,
  kubernetes: PATHS.kubernetes,
  units: PATHS.units,
  guard_table: GUARD_TABLE,
  policy_table: POLICY_TABLE,
});

/** Shell functions for the firewall and the record of changes to it. Nothing runs. */
export const FIREWALL_FUNCTIONS: string = [journal, rules, firewall].join("\n");

export const PREPARE_HOST: string = [HEAD, NAMES, journal, kernel, system, links, rules, firewall, main].join("\n");
