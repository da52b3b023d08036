import { AGENT_STATE_DIRECTORY } from "./agent-config.ts";
import { CLOSED_RULES_FILE, POLICY_TABLE } from "./network-policy.ts";

/** The part of `prepare-host` that filters packets. It opens only what is closed, and records just that. */
export const FIREWALL_STEPS = `# A pod that calls a Service before kube-proxy has its rules would leave a connection-tracking entry that
# swallows every retry. Dropping the packet leaves none, and keeps Service traffic from the default gateway.
guard_service_ranges() {
  if [ -z "$service_ranges" ]; then undo services; return 0; fi
  on_undo services nft 'add table inet bootkeel-services; delete table inet bootkeel-services'
  {
    echo 'add table inet bootkeel-services'
    echo 'add chain inet bootkeel-services unclaimed { type filter hook forward priority 10; }'
    echo 'flush chain inet bootkeel-services unclaimed'
    for range in $service_ranges; do
      case $range in *:*) family=ip6 ;; *) family=ip ;; esac
      echo "add rule inet bootkeel-services unclaimed $family daddr $range drop"
    done
  } | nft -f - || fail "nft refused a rule; this kernel needs nftables"
}

# In a cluster with NetworkPolicy, no pod may start after a boot with no rules in place. The agent then opens each.
close_pods() {
  rules=${AGENT_STATE_DIRECTORY}/${CLOSED_RULES_FILE}
  [ -s "$rules" ] || return 0
  nft list table inet ${POLICY_TABLE} >/dev/null 2>&1 || nft -f "$rules" || fail "nft refused $rules"
}

# With no default route, as behind an air gap, the kernel refuses a Service's address before kube-proxy's rules see it.
route_service_ranges() {
  for range in $service_ranges; do
    ! ip route get "$(dirname "$range")" >/dev/null 2>&1 || continue
    on_undo services ip route delete "$range" metric 4096
    ip route replace "$range" dev "$(link_of "$address")" metric 4096 || fail "no route to $range can be added"
  done
}

# delete_links PATTERN...
delete_links() {
  for link in $(ip -o link show | sed 's/^[0-9]*: \\([^:@]*\\).*/\\1/'); do
    # Deleting one end of a pair takes the other.
    for pattern; do case $link in $pattern) ip link delete "$link" 2>/dev/null || true ;; esac; done
  done
}

# Keeps network managers from the links of flannel, Calico or Cilium, and notes what would trip up the next cluster.
make_way_for_provider() {
  [ -n "$provider_config" ] || return 0
  on_undo network rm -f "/etc/cni/net.d/$provider_config"
  on_undo network delete_links $provider_links
  if systemctl -q is-active NetworkManager && runtime_file /run/NetworkManager/conf.d/bootkeel-provider.conf '[keyfile]' \\
    "unmanaged-devices+=$(printf 'interface-name:%s;' $provider_links)"; then
    systemctl reload NetworkManager
  fi
  units=/run/systemd/network/05-bootkeel-provider
  runtime_file $units.link '[Match]' "OriginalName=$provider_links" '[Link]' 'MACAddressPolicy=none' || true
  [ -e /run/systemd/netif/state ] || return 0
  runtime_file /run/systemd/networkd.conf.d/bootkeel-provider.conf '[Network]' 'ManageForeignRoutingPolicyRules=no' || true
  if runtime_file $units.network '[Match]' "Name=$provider_links" '[Link]' 'Unmanaged=yes'; then networkctl reload || true; fi
}

# firewalld_allow ZONE KIND VALUE
firewalld_allow() {
  firewall-cmd -q --permanent --zone="$1" "--query-$2=$3" && return 0
  on_undo firewall firewall-cmd -q --reload
  on_undo firewall firewall-cmd -q --permanent --zone="$1" "--remove-$2=$3"
  firewall-cmd -q --permanent --zone="$1" "--add-$2=$3"
  changed=yes
}

open_firewalld() {
  changed=
  zone=$(firewall-cmd --get-zone-of-interface="$(link_of "$address")" 2>/dev/null) || zone=$(firewall-cmd --get-default-zone)
  for port in $ports; do firewalld_allow "$zone" port "$port"; done
  for range in $pod_ranges; do firewalld_allow trusted source "$range"; done
  [ -z "$vrrp_address" ] || firewalld_allow "$zone" protocol vrrp
  # Zones do not cover what other machines send through this one to its pods.
  if ! firewall-cmd -q --permanent --info-policy=bootkeel >/dev/null 2>&1; then
    on_undo firewall firewall-cmd -q --reload
    on_undo firewall firewall-cmd -q --permanent --delete-policy=bootkeel
    firewall-cmd -q --permanent --new-policy=bootkeel
    for option in --add-ingress-zone=ANY --add-egress-zone=trusted --set-target=ACCEPT; do
      firewall-cmd -q --permanent --policy=bootkeel "$option"
    done
    changed=yes
  fi
  [ -z "$changed" ] || firewall-cmd -q --reload
}

# ufw_allow '' RULE... or ufw_allow route RULE...
ufw_allow() {
  kind=$1
  shift
  said=$(LC_ALL=C ufw $kind allow "$@") || return 1
  case $said in *Skipping*) ;; *) on_undo firewall ufw $kind delete allow "$@" ;; esac
}

open_ufw() {
  for port in $ports; do ufw_allow '' "$(echo "$port" | tr - :)"; done
  for range in $pod_ranges; do
    ufw_allow '' from "$range"
    ufw_allow route from "$range"
    ufw_allow route to "$range"
  done
  [ -z "$vrrp_address" ] || ufw_allow '' to "$vrrp_address" proto vrrp ||
    echo "prepare-host: this ufw cannot name VRRP; allow all traffic from the other controllers" >&2
}

open_firewall() {
  if has firewall-cmd && firewall-cmd -q --state; then open_firewalld; fi
  if has ufw && LC_ALL=C ufw status | grep -q '^Status: active'; then open_ufw; fi
}`;
