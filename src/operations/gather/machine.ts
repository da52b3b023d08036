import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import { quote } from "../../base/shell.ts";
import { BOOT_UNIT } from "../../boot/join/bootstrap-config.ts";
import type { Machine } from "../../config/machine.ts";
import { INSTALL_MANIFEST_PATH, RECORD_PATH } from "../../engine/machine/install-manifest.ts";
import { FIND_CTR } from "../../engine/machine/scripts.ts";
import type { Host } from "../../host/host.ts";
import { NODE_UNIT, OPERATOR_PATHS } from "../../render/operator/names.ts";
import { PATHS, UNITS } from "../../render/paths.ts";

export type Entries = readonly (readonly [path: string, text: string])[];

const MAX_BYTES = 2 * 1024 * 1024;

const COMMANDS = {
  "system.txt": "uname -a; cat /etc/os-release; date; uptime; free -m; cat /proc/swaps; df -hl; df -il",
  "units.txt": `systemctl --failed --no-pager; systemctl status --no-pager -n 0 ${Object.values(UNITS).join(" ")}`,
  "network.txt": "ip addr; ip route; ip -6 route; ip neigh; ss -lntup; cat /etc/resolv.conf /etc/hosts; ip -d link",
  "nftables.txt": "nft list ruleset",
  "mounts.txt": "cat /proc/self/mountinfo",
  "containerd.txt": `${FIND_CTR}; for what in images containers tasks; do timeout 3 "$ctr" -n k8s.io $what list; done`,
  "journal/warnings.log": "journalctl --no-pager -b -p warning -n 1000 -o short-iso",
  ...Object.fromEntries(
    [...Object.values(UNITS), BOOT_UNIT, NODE_UNIT].map((unit) => [
      `journal/${unit}.log`,
      `journalctl --no-pager -u ${unit} -n 5000 -o short-iso-precise`,
    ]),
  ),
};

/**
 * Collects a machine's state in one round trip. Files that have held a secret, users' own files and the logs of
 * pods outside kube-system never leave the machine.
 */
export async function gatherMachine(host: Host, machine: Machine, signal: AbortSignal): Promise<Entries> {
  const marker = randomUUID();
  const skipped = [PATHS.agentCode, OPERATOR_PATHS.code, ...(machine.settings.files ?? []).map(({ path }) => path)];
  const script = `part() { printf '\\n${marker} %s\\n' "$1"; tail -c ${MAX_BYTES}; }
${Object.entries(COMMANDS)
  .map(([name, command]) => `(${command}) </dev/null 2>&1 | part ${name}`)
  .join("\n")}
for path in ${INSTALL_MANIFEST_PATH} ${RECORD_PATH}; do [ ! -f "$path" ] || part "files$path" <"$path"; done
sed -n 's/^file //p' ${INSTALL_MANIFEST_PATH} 2>/dev/null | while IFS= read -r path; do
  case $path in *.key | ${skipped.map(quote).join(" | ")}) continue ;; esac
  [ ! -f "$path" ] || grep -qxF "secret $path" ${INSTALL_MANIFEST_PATH} || part "files$path" <"$path"
done
for path in /var/log/pods/kube-system_*/*/*.log; do [ ! -f "$path" ] || part "pods/\${path#/var/log/pods/}" <"$path"; done`;
  const { stdout } = await host.run(script, { signal });
  const [, ...parts] = stdout.split(`\n${marker} `);
  return parts.map((part) => {
    const end = part.indexOf("\n");
    // The machine chose the name, and must not lead out of its folder when the archive is unpacked.
    return [posix.join("/", part.slice(0, end)).slice(1), part.slice(end + 1)];
  });
}
