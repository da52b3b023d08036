# shellcheck shell=sh
# Opens what is closed in firewalld or ufw and records just that. What it opened and nobody needs now, it closes.

uses_firewalld() { has firewall-cmd && systemctl -q is-active firewalld; }
uses_ufw() { has ufw && grep -qsi '^ENABLED=["'\'']*yes' /etc/ufw/ufw.conf; }

# Lines of PORT/PROTOCOL ADDRESS, or of vrrp ADDRESS. Each of $peer_ports is the first of those, a colon and a kind of peer.
openings() {
  for entry in ${peer_ports?}; do peers_of "${entry#*:}" | sed "s|^|${entry%:*} |"; done
}

firewalld_zone() {
  found=$(firewall-cmd --get-zone-of-interface="$(link_of "${address?}")" 2>/dev/null) || found=$(firewall-cmd --get-default-zone)
  echo "$found"
}

# firewalld_allow ZONE KIND VALUE
firewalld_allow() {
  still_wanted firewall-cmd -q --permanent --zone="$1" "--remove-$2=$3"
  firewall-cmd -q --permanent --zone="$1" "--query-$2=$3" && return 0
  on_undo firewall firewall-cmd -q --reload
  on_undo firewall firewall-cmd -q --permanent --zone="$1" "--remove-$2=$3"
  firewall-cmd -q --permanent --zone="$1" "--add-$2=$3"
  changed=yes
}

# firewalld_both ZONE OPTION...: needs no reload, which would drop what others have added at run time.
firewalld_both() {
  target=$1
  shift
  firewall-cmd -q --permanent --zone="$target" "$@" && firewall-cmd -q --zone="$target" "$@"
}

# Not by an ipset: firewalld would make a named set of it, and those of a newer nft crash the one in kube-proxy's image.
firewalld_admit_peers() {
  present=$(firewall-cmd --permanent --zone="$zone" --list-rich-rules)
  set --
  while read -r port source; do
    [ -n "$source" ] || continue
    family_of "$source"
    case $port in vrrp) what='protocol value="vrrp"' ;; *) what="port port=\"${port%/*}\" protocol=\"${port#*/}\"" ;; esac
    rule="rule family=\"ipv${family?}\" source address=\"$source\" $what accept"
    still_wanted firewalld_both "$zone" "--remove-rich-rule=$rule"
    case $present in *"$rule"*) continue ;; esac
    on_undo firewall firewalld_both "$zone" "--remove-rich-rule=$rule"
    set -- "$@" "--add-rich-rule=$rule"
  done <<END
$(openings)
END
  [ $# -eq 0 ] || firewalld_both "$zone" "$@" || fail "firewalld refused a rule"
}

open_firewalld() {
  changed=
  zone=$(firewalld_zone)
  firewalld_admit_peers
  for port in ${public_ports?}; do firewalld_allow "$zone" port "$port"; done
  for range in ${pod_ranges?}; do firewalld_allow trusted source "$range"; done
  # Zones do not cover what other machines send through this one to its pods.
  still_wanted firewall-cmd -q --permanent --delete-policy=bootkeel
  if ! firewall-cmd --permanent --get-policies | tr ' ' '\n' | grep -qx bootkeel; then
    on_undo firewall firewall-cmd -q --reload
    on_undo firewall rm -f /etc/firewalld/policies/bootkeel.xml.old
    on_undo firewall firewall-cmd -q --permanent --delete-policy=bootkeel
    firewall-cmd -q --permanent --new-policy=bootkeel
    for option in --add-ingress-zone=ANY --add-egress-zone=trusted --set-target=ACCEPT; do
      firewall-cmd -q --permanent --policy=bootkeel "$option"
    done
    changed=yes
  fi
  still_wanted firewall-cmd -q --reload
  if knows_every_peer; then
    case $(undo_unwanted firewall firewall) in *--permanent*) changed=yes ;; esac
  fi
  [ -z "$changed" ] || firewall-cmd -q --reload
}

# ufw_allow '' RULE... or ufw_allow route RULE...
ufw_allow() {
  kind=$1
  shift
  still_wanted ufw ${kind:+"$kind"} delete allow "$@"
  if printf '%s\n' "$present" | grep -qxF "ufw ${kind:+$kind }allow $*"; then return 0; fi
  said=$(LC_ALL=C ufw ${kind:+"$kind"} allow "$@" </dev/null) || return 1
  case $said in *Skipping*) ;; *) on_undo firewall ufw ${kind:+"$kind"} delete allow "$@" ;; esac
}

open_ufw() {
  present=$(LC_ALL=C ufw show added)
  while read -r port source; do
    case $port in
      '') ;;
      # An older ufw cannot name VRRP.
      vrrp) ufw_allow '' from "$source" proto vrrp 2>/dev/null || ufw_allow '' from "$source" ;;
      *) ufw_allow '' from "$source" to any port "${port%/*}" proto "${port#*/}" ;;
    esac
  done <<END
$(openings)
END
  for port in $public_ports; do ufw_allow '' "$(echo "$port" | tr - :)"; done
  for range in $pod_ranges; do
    ufw_allow '' from "$range"
    ufw_allow route from "$range"
    ufw_allow route to "$range"
  done
  if knows_every_peer; then undo_unwanted firewall ufw >/dev/null; fi
}

# Changes when there may be something to do: a peer came or went, or a firewall was turned on or edited.
firewall_digest() {
  {
    printf '%s\n' "${peers?}"
    if uses_firewalld; then echo firewalld; find /etc/firewalld -name '*.xml' -exec cat {} + 2>&1 || true; fi
    if uses_ufw; then echo ufw; cat /etc/ufw/user.rules /etc/ufw/user6.rules 2>&1 || true; fi
  } | sha256sum
}

open_firewall() {
  rm -f /run/bootkeel/firewall
  if uses_firewalld; then open_firewalld; fi
  if uses_ufw; then open_ufw; fi
  firewall_digest >/run/bootkeel/firewall
}

missing_openings() {
  [ "$(firewall_digest)" = "$(cat /run/bootkeel/firewall 2>/dev/null)" ] ||
    echo "the firewall has yet to be set up for the cluster's machines"
}
