# shellcheck shell=sh
# Takes off a machine what its ledger lists. It prints a line, and stops, where that would be wrong.
: "${ledger?}" "${record?}" "${units?}" "${boot_unit?}" "${operator_unit?}" "${agent_unit?}"
: "${node_unit?}" "${kubelet_unit?}" "${containerd_unit?}" "${host_unit?}" "${kubelet_folder?}" "${run_folder?}"
: "${manifests?}" "${restore_stage?}" "${home?}" "${route_protocol?}" "${prepare_host?}" "${checkpoints_glob?}"
: "${originals?}" "${firewall_unit?}" "${etcd_data?}"
set -eu
cd /
[ -s "$ledger" ] || { [ ! -e "$record" ] || echo "lost ledger"; exit 0; }
version=$(head -n 1 "$ledger")
[ "$version" = 'version 1' ] || { echo "newer $version"; exit 0; }
noted() { grep -qxF "$1 $2" "$ledger"; }
all() { sed -n "s/^$1 //p" "$ledger"; }
ours() { noted file "$units/$1" && [ -e "$units/$1" ]; }
# Newest first, still escaped as the kernel writes them, so that each is one line.
mounts() { cut -d' ' -f5 /proc/self/mountinfo | tac; }
unescape() { printf %b "$(printf %s "$1" | sed 's/\\/\\0/g')"; }

systemctl stop "$boot_unit" 2>/dev/null || true
for unit in "$operator_unit" "$agent_unit" "$firewall_unit" "$node_unit" "$kubelet_unit"; do
  if ours "$unit"; then systemctl stop "$unit"; fi
done
if ours "$kubelet_unit"; then
  systemctl kill -s KILL kubepods.slice 2>/dev/null || true
  if ! ours "$containerd_unit"; then
    for ctr in /opt/bootkeel/containerd/*/bin/ctr; do :; done
    if [ -x "$ctr" ] && systemctl -q is-active "$containerd_unit"; then
      "$ctr" -n k8s.io tasks list -q | xargs -r "$ctr" -n k8s.io tasks delete -f >/dev/null 2>&1 || true
      "$ctr" -n k8s.io containers list -q | xargs -r "$ctr" -n k8s.io containers delete >/dev/null 2>&1 || true
    fi
  fi
  # On cgroup v1, systemd clears the whole blkio hierarchy when its last user stops, with Docker's containers in it.
  slices=kubepods.slice
  [ ! -d /sys/fs/cgroup/blkio/docker ] || slices='kubepods-*.slice'
  systemctl stop "$slices" 2>/dev/null || true
fi
if ours "$containerd_unit"; then
  # Stopping leaves the shims running, by design.
  systemctl kill -s KILL "$containerd_unit" 2>/dev/null || true
  systemctl stop "$containerd_unit"
fi

# Only what the kubelet and containerd mounted is unmounted. Any other mount in the way stops the reset.
kubelet=$(readlink -m "$kubelet_folder")
mounts | while IFS= read -r line; do
  case $line in /run/* | /var/lib/containerd/tmpmounts/* | *\\* | "$kubelet"/*) point=$(unescape "$line") ;; *) continue ;; esac
  case $point in
    "$kubelet"/pods/* | "$kubelet"/plugins/* | /run/containerd/*/k8s.io/* | /run/containerd/io.containerd.grpc.v1.cri/*) ;;
    /run/netns/cni-*) umount "$point" && rm -f "$point"; continue ;;
    /run/containerd/* | /var/lib/containerd/tmpmounts/*) ours "$containerd_unit" || continue ;;
    *) continue ;;
  esac
  umount "$point" || true
done
# etcd's folder is the user's choice, and may be a disk on which they have since put other things.
owned() { all "$1" | grep -vxF -- "$etcd_data" || true; }
trees() {
  owned tree
  echo "$run_folder"
  if ours "$containerd_unit"; then echo /run/containerd; fi
  if noted file "$manifests/etcd.yaml"; then printf '%s\n' "$etcd_data/member"; fi
  if noted tree "$etcd_data" || noted contents "$etcd_data"; then
    printf '%s\n' "$etcd_data/member" "$etcd_data"/member.removed-* "$etcd_data/$restore_stage"
  fi
}
doomed=$(trees)
points=$(mounts | while IFS= read -r line; do case $line in *\\*) unescape "$line"; echo ;; *) echo "$line" ;; esac; done)
# below FOLDER SUFFIX: the mounts whose path, with a slash added, starts with FOLDER/ and matches SUFFIX after it.
below() {
  folder=$(readlink -m "$1")
  printf '%s\n' "$points" | while IFS= read -r point; do
    # shellcheck disable=SC2254
    case $point/ in "$folder"/$2) printf 'mounted %s\n' "$point" ;; esac
  done
}
blocked=$(
  printf '%s\n' "$doomed" "$home" | while IFS= read -r path; do below "$path" '*'; done
  owned contents | while IFS= read -r path; do below "$path" '?*'; done
)
[ -z "$blocked" ] || { printf '%s\n' "$blocked"; exit 0; }

if ours "$kubelet_unit"; then
  for link in $(ip -o link show | sed -n 's/^[0-9]*: \(bootkeel[^:@]*\).*/\1/p'); do ip link delete "$link"; done
  for family in -4 -6; do ip "$family" route flush proto "$route_protocol" 2>/dev/null || true; done
  for table in 'inet bootkeel' 'inet bootkeel-policy' 'bridge bootkeel-policy' 'inet bootkeel-load-balancer' \
    'ip kube-proxy' 'ip6 kube-proxy' 'ip cni_hostport' 'ip6 cni_hostport'; do
    nft "delete table $table" 2>/dev/null || true
  done
  # A keepalived that is killed leaves its addresses behind.
  held=$run_folder/load-balancer/addresses
  [ ! -e "$held" ] || while read -r address link; do ip address delete "$address" dev "$link" 2>/dev/null || true; done <"$held"
  # The kubelet's marker chains and the portmap plugin's: first the rules that lead to them, then the chains.
  chains='(KUBE-(IPTABLES-HINT|KUBELET-CANARY|FIREWALL)|CNI-(HOSTPORT|DN)-[^ ]*)'
  for tool in iptables ip6tables; do
    for table in $($tool-save 2>/dev/null | sed -n 's/^[*]//p'); do
      rules=$($tool -t "$table" -S)
      { echo "*$table"
        printf '%s\n' "$rules" | sed -En "/^-A $chains |-j $chains( |$)/s/^-A/-D/p"
        printf '%s\n' "$rules" | sed -En "/^-N $chains$/s/^-N/-X/p"
        echo COMMIT; } | $tool-restore --noflush || true
    done
  done
fi

# So that a reset that was cut short can be run again, the ledger is emptied before the originals go, and goes last.
if [ -e "$prepare_host" ]; then sh "$prepare_host" undo; fi
if ours "$host_unit"; then systemctl stop "$host_unit"; fi
for unit in $(all unit); do
  if ours "$unit"; then systemctl -q disable --no-reload "$unit"; fi
done
printf '%s\n' "$doomed" | while IFS= read -r path; do rm -rf --one-file-system "$path"; done
if noted tree "$etcd_data"; then rmdir "$etcd_data" 2>/dev/null || true; fi
owned contents | while IFS= read -r path; do
  [ ! -d "$path" ] || find "$path/" -mindepth 1 -maxdepth 1 ! -name lost+found -exec rm -rf --one-file-system {} +
done
# shellcheck disable=SC2086 # It is a pattern.
if ours "$agent_unit"; then rm -f $checkpoints_glob; fi
all mode | while read -r mode path; do [ ! -d "$path" ] || chmod "$mode" "$path"; done
all file | while IFS= read -r path; do
  rm -f "$path"
  if [ -e "$originals$path" ] || [ -L "$originals$path" ]; then cp -a "$originals$path" "$path"; fi
done
all dir | tac | while IFS= read -r path; do rmdir "$path" 2>/dev/null || true; done
systemctl daemon-reload
all unit | xargs systemctl reset-failed "$host_unit" "$firewall_unit" 2>/dev/null || true
echo 'version 1' > "$ledger.new"; mv -f "$ledger.new" "$ledger"
find "$home/" -mindepth 1 -maxdepth 1 ! -path "$ledger" ! -path "$record" -exec rm -rf --one-file-system {} +
rm -f "$record"
rm -rf --one-file-system "$home"
