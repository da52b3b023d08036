import { BootkeelError } from "../base/errors.ts";
import type { Task } from "../base/events.ts";
import { quote } from "../base/shell.ts";
import { BOOT_UNIT } from "../boot/server/ticket.ts";
import { runChecked } from "../host/checked.ts";
import type { Host } from "../host/host.ts";
import { RUNNING_CHECKPOINTS_GLOB } from "../render/hosting.ts";
import { NODE_UNIT } from "../render/operator/names.ts";
import { PATHS, ROUTE_PROTOCOL, UNITS } from "../render/paths.ts";
import { RESTORE_STAGE } from "./claimed-folders.ts";
import { LEDGER_PATH, MACHINE_HOME, ORIGINALS, RECORD_PATH, RUN_DIRECTORY } from "./ledger.ts";

const PRELUDE = String.raw`set -eu
cd /
[ -s ${LEDGER_PATH} ] || { [ ! -e ${RECORD_PATH} ] || echo "lost ledger"; exit 0; }
version=$(head -n 1 ${LEDGER_PATH})
[ "$version" = 'version 1' ] || { echo "newer $version"; exit 0; }
noted() { grep -qxF "$1 $2" ${LEDGER_PATH}; }
all() { sed -n "s/^$1 //p" ${LEDGER_PATH}; }
ours() { noted file "${PATHS.units}/$1" && [ -e "${PATHS.units}/$1" ]; }
# Newest first, still escaped as the kernel writes them, so that each is one line.
mounts() { cut -d' ' -f5 /proc/self/mountinfo | tac; }
unescape() { printf %b "$(printf %s "$1" | sed 's/\\/\\0/g')"; }`;

const STOP = `systemctl stop ${BOOT_UNIT} 2>/dev/null || true
for unit in ${UNITS.operator} ${UNITS.agent} ${NODE_UNIT} ${UNITS.kubelet}; do
  if ours $unit; then systemctl stop $unit; fi
done
if ours ${UNITS.kubelet}; then
  systemctl kill -s KILL kubepods.slice 2>/dev/null || true
  if ! ours ${UNITS.containerd}; then
    for ctr in /opt/bootkeel/containerd/*/bin/ctr; do :; done
    if [ -x "$ctr" ] && systemctl -q is-active ${UNITS.containerd}; then
      "$ctr" -n k8s.io tasks list -q | xargs -r "$ctr" -n k8s.io tasks delete -f >/dev/null 2>&1 || true
      "$ctr" -n k8s.io containers list -q | xargs -r "$ctr" -n k8s.io containers delete >/dev/null 2>&1 || true
    fi
  fi
  systemctl stop kubepods.slice 2>/dev/null || true
fi
if ours ${UNITS.containerd}; then
  # Stopping leaves the shims running, by design.
  systemctl kill -s KILL ${UNITS.containerd} 2>/dev/null || true
  systemctl stop ${UNITS.containerd}
fi`;

/** Only what the kubelet and containerd mounted is unmounted. Any other mount in the way stops the reset. */
const UNMOUNT = String.raw`kubelet=$(readlink -m ${PATHS.kubelet})
mounts | while IFS= read -r line; do
  case $line in /run/* | /var/lib/containerd/tmpmounts/* | *'\'* | "$kubelet"/*) point=$(unescape "$line") ;; *) continue ;; esac
  case $point in
    "$kubelet"/pods/* | "$kubelet"/plugins/* | /run/containerd/*/k8s.io/* | /run/containerd/io.containerd.grpc.v1.cri/*) ;;
    /run/netns/cni-*) umount "$point" && rm -f "$point"; continue ;;
    /run/containerd/* | /var/lib/containerd/tmpmounts/*) ours ${UNITS.containerd} || continue ;;
    *) continue ;;
  esac
  umount "$point" || true
done
# etcd's folder is the user's choice, and may be a disk on which they have since put other things.
owned() { all "$1" | grep -vxF -- "$etcd_data" || true; }
trees() {
  owned tree
  echo ${RUN_DIRECTORY}
  if ours ${UNITS.containerd}; then echo /run/containerd; fi
  if noted file ${PATHS.manifests}/etcd.yaml; then printf '%s\n' "$etcd_data/member"; fi
  if noted tree "$etcd_data" || noted contents "$etcd_data"; then
    printf '%s\n' "$etcd_data/member" "$etcd_data"/member.removed-* "$etcd_data/${RESTORE_STAGE}"
  fi
}
doomed=$(trees)
points=$(mounts | while IFS= read -r line; do case $line in *'\'*) unescape "$line"; echo ;; *) echo "$line" ;; esac; done)
# below FOLDER SUFFIX: the mounts whose path, with a slash added, starts with FOLDER/ and matches SUFFIX after it.
below() {
  folder=$(readlink -m "$1")
  printf '%s\n' "$points" | while IFS= read -r point; do
    case $point/ in "$folder"/$2) printf 'mounted %s\n' "$point" ;; esac
  done
}
blocked=$(
  printf '%s\n' "$doomed" ${MACHINE_HOME} | while IFS= read -r path; do below "$path" '*'; done
  owned contents | while IFS= read -r path; do below "$path" '?*'; done
)
[ -z "$blocked" ] || { printf '%s\n' "$blocked"; exit 0; }`;

const NETWORK = String.raw`if ours ${UNITS.kubelet}; then
  for link in $(ip -o link show | sed -n 's/^[0-9]*: \(bootkeel[^:@]*\).*/\1/p'); do ip link delete "$link"; done
  for family in -4 -6; do ip $family route flush proto ${ROUTE_PROTOCOL} 2>/dev/null || true; done
  for table in 'inet bootkeel' 'inet bootkeel-policy' 'bridge bootkeel-policy' 'ip kube-proxy' 'ip6 kube-proxy' 'ip cni_hostport' 'ip6 cni_hostport'; do nft delete table $table 2>/dev/null || true; done
  # The kubelet's marker chains and the portmap plugin's: first the rules that lead to them, then the chains.
  chains='(KUBE-(IPTABLES-HINT|KUBELET-CANARY|FIREWALL)|CNI-(HOSTPORT|DN)-[^ ]*)'
  for tool in iptables ip6tables; do
    for table in $($tool-save 2>/dev/null | sed -n 's/^[*]//p'); do
      rules=$($tool -t $table -S)
      { echo "*$table"
        printf '%s\n' "$rules" | sed -En "/^-A $chains |-j $chains( |$)/s/^-A/-D/p"
        printf '%s\n' "$rules" | sed -En "/^-N $chains$/s/^-N/-X/p"
        echo COMMIT; } | $tool-restore --noflush || true
    done
  done
fi`;

// So that a reset that was cut short can be run again, the ledger is emptied before the originals go, and goes last.
const REMOVE = String.raw`if [ -e ${PATHS.prepareHost} ]; then sh ${PATHS.prepareHost} undo; fi
if ours ${UNITS.host}; then systemctl stop ${UNITS.host}; fi
for unit in $(all unit); do
  if ours "$unit"; then systemctl -q disable --no-reload "$unit"; fi
done
printf '%s\n' "$doomed" | while IFS= read -r path; do rm -rf --one-file-system "$path"; done
if noted tree "$etcd_data"; then rmdir "$etcd_data" 2>/dev/null || true; fi
owned contents | while IFS= read -r path; do
  [ ! -d "$path" ] || find "$path/" -mindepth 1 -maxdepth 1 ! -name lost+found -exec rm -rf --one-file-system {} +
done
if ours ${UNITS.agent}; then rm -f ${RUNNING_CHECKPOINTS_GLOB}; fi
all mode | while read -r mode path; do [ ! -d "$path" ] || chmod "$mode" "$path"; done
all file | while IFS= read -r path; do
  rm -f "$path"
  if [ -e "${ORIGINALS}$path" ] || [ -L "${ORIGINALS}$path" ]; then cp -a "${ORIGINALS}$path" "$path"; fi
done
all dir | tac | while IFS= read -r path; do rmdir "$path" 2>/dev/null || true; done
systemctl daemon-reload
systemctl reset-failed $(all unit) ${UNITS.host} 2>/dev/null || true
echo 'version 1' > ${LEDGER_PATH}.new; mv -f ${LEDGER_PATH}.new ${LEDGER_PATH}
find ${MACHINE_HOME}/ -mindepth 1 -maxdepth 1 ! -path ${LEDGER_PATH} ! -path ${RECORD_PATH} -exec rm -rf --one-file-system {} +
rm -f ${RECORD_PATH}
rm -rf --one-file-system ${MACHINE_HOME}`;

/** Takes off a machine exactly what its ledger says that Bootkeel made, and puts back the files that it replaced. */
export async function resetMachine(host: Host, options: { readonly etcdDataDir: string }, task: Task): Promise<void> {
  const script = [PRELUDE, `etcd_data=${quote(options.etcdDataDir)}`, STOP, UNMOUNT, NETWORK, REMOVE].join("\n");
  const output = await runChecked(host, script, "remove Bootkeel from it", { signal: task.signal });
  const reported = (kind: string): string[] =>
    output.split("\n").flatMap((line) => (line.startsWith(`${kind} `) ? [line.slice(kind.length + 1)] : []));
  if (reported("newer").length > 0) {
    throw new BootkeelError("reset.newer-ledger", `${LEDGER_PATH} is in a format that this Bootkeel does not know`, {
      where: host.label,
      evidence: reported("newer"),
      fix: "Upgrade Bootkeel, and run the command again.",
    });
  }
  if (reported("lost").length > 0) {
    throw new BootkeelError("reset.no-ledger", `${LEDGER_PATH} is missing or empty, so what Bootkeel made is unknown`, {
      where: host.label,
      fix: `Nothing was removed. Put that file back, or reinstall the machine: it holds this cluster's credentials.`,
    });
  }
  if (reported("mounted").length > 0) {
    throw new BootkeelError("reset.still-mounted", "something is still mounted in a folder that would be deleted", {
      where: host.label,
      evidence: [...new Set(reported("mounted"))],
      fix: "Kubernetes is stopped there, and no file was deleted. Unmount these (`fuser -vm PATH` shows what uses one), and run the command again.",
    });
  }
}
