# shellcheck shell=sh
# Once kube-proxy has written the rules of its mode, removes those of any other. Until then it prints what it waits for.
: "${mode?}" "${hold_table?}"
set -eu

# kube-proxy's own image may have used either of iptables' back ends.
tools=$(for tool in iptables iptables-nft iptables-legacy ip6tables ip6tables-nft ip6tables-legacy; do
  if command -v "$tool-save" >/dev/null; then echo "$tool"; fi
done)

has_rules() {
  if [ "$mode" = nftables ]; then
    for family in ip ip6; do nft list map "$family" kube-proxy service-ips 2>/dev/null || :; done | grep -q goto
  else
    for tool in $tools; do "$tool-save" 2>/dev/null || :; done | grep -qi '^-A KUBE-SERVICES .*cluster ip'
  fi
}

# remove_chains TOOL TABLE PATTERN: first the rules in them and those that lead to them, then the chains.
remove_chains() {
  rules=$("$1-save" -t "$2" 2>/dev/null) || return 0
  printf '%s\n' "$rules" | grep -qE "^:$3 " || return 0
  {
    echo "*$2"
    printf '%s\n' "$rules" | sed -En "s/^:($3) .*/-F \1/p"
    printf '%s\n' "$rules" | sed -En "/^-A $3 /d; /-[jg] $3( |$)/s/^-A/-D/p"
    printf '%s\n' "$rules" | sed -En "s/^:($3) .*/-X \1/p"
    echo COMMIT
  } | "$1-restore" -w --noflush
}

has_rules || { echo "kube-proxy has not written its $mode rules"; exit 0; }

if [ "$mode" = nftables ]; then
  # The kubelet's and pod networks' chains start with KUBE- too.
  named='SERVICES|EXTERNAL-SERVICES|NODEPORTS|NODE-PORT|POSTROUTING|FORWARD|LOAD-BALANCER|PROXY-FIREWALL|PROXY-CANARY'
  chains="KUBE-($named|SOURCE-RANGES-FIREWALL|IPVS-FILTER|IPVS-OUT-FILTER|(SVC|SVL|SEP|EXT|FW)-[A-Z0-9]{16})"
  for tool in $tools; do
    # Only tables that exist, since asking for another would make it.
    for table in $("$tool-save" 2>/dev/null | sed -n 's/^[*]//p'); do
      remove_chains "$tool" "$table" "$chains"
      # Host ports may lead to this one, and its mark means the same to the new mode.
      "$tool-save" -t "$table" 2>/dev/null | grep -q -- '-j KUBE-MARK-MASQ' || remove_chains "$tool" "$table" KUBE-MARK-MASQ
    done
  done
  if [ -e /sys/class/net/kube-ipvs0 ]; then ip link delete kube-ipvs0; fi
  if command -v ipset >/dev/null; then
    ipset list -n 2>/dev/null | grep -E '^KUBE-(6-)?(CLUSTER-IP|EXTERNAL-IP|HEALTH-CHECK|IPVS-IPS|LOAD-BALANCER|LOOP-BACK|NODE-PORT)' |
      xargs -rn 1 ipset destroy || true
  fi
else
  for family in ip ip6; do nft delete table "$family" kube-proxy 2>/dev/null || true; done
fi
nft delete table inet "$hold_table" 2>/dev/null || true
