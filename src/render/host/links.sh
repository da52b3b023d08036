# shellcheck shell=sh
# Keeps network managers away from the pod network's links and routes.

# runtime_file PATH LINE...: fails if there was nothing to do.
runtime_file() {
  target=$1
  shift
  [ ! -e "$target" ] || return 1
  on_undo network rm -f "$target"
  mkdir -p "$(dirname "$target")"
  printf '%s\n' "$@" >"$target"
}

# unmanage NAME NETWORKD_SETTING PATTERN...
unmanage() {
  name=$1 setting=$2 stem=/run/systemd/network/05-$1
  shift 2
  if systemctl -q is-active NetworkManager &&
    runtime_file "/run/NetworkManager/conf.d/$name.conf" '[keyfile]' "unmanaged-devices+=$(printf 'interface-name:%s;' "$@")"; then
    systemctl reload NetworkManager
  fi
  runtime_file "$stem.link" '[Match]' "OriginalName=$*" '[Link]' 'MACAddressPolicy=none' || true
  [ -e /run/systemd/netif/state ] || return 0
  runtime_file "/run/systemd/networkd.conf.d/$name.conf" '[Network]' "$setting" || true
  if runtime_file "$stem.network" '[Match]' "Name=$*" '[Link]' 'Unmanaged=yes'; then networkctl reload || true; fi
}

protect_links() { unmanage bootkeel ManageForeignRoutes=no 'bootkeel*'; }

# delete_links PATTERN...
delete_links() {
  for link in $(ip -o link show | sed 's/^[0-9]*: \([^:@]*\).*/\1/'); do
    # Deleting one end of a pair takes the other.
    # shellcheck disable=SC2254
    for pattern; do case $link in $pattern) ip link delete "$link" 2>/dev/null || true ;; esac; done
  done
}

# The same for flannel, Calico or Cilium. It also notes what would trip up the next cluster.
# shellcheck disable=SC2086 # The patterns are a list, and globbing is off.
make_way_for_provider() {
  [ -n "${provider_config?}" ] || return 0
  on_undo network rm -f "/etc/cni/net.d/$provider_config"
  on_undo network delete_links ${provider_links?}
  unmanage bootkeel-provider ManageForeignRoutingPolicyRules=no $provider_links
}
