# shellcheck shell=sh

# A step that fails keeps no other from running: etcd must not stay down for a firewall's sake.
run_steps() {
  status=0
  for step; do
    set +e
    # This shell keeps the lock. SELinux logs a denial for each confined program that inherits it.
    (set -e; "$step") 9<&-
    result=$?
    set -e
    [ "$result" -eq 0 ] || { status=1; echo "prepare-host: $step failed" >&2; }
  done
  exit "$status"
}

set -euf
umask 022
if [ "$*" != check ]; then
  exec 9</opt/bootkeel
  flock 9
fi

if [ "$*" = undo ]; then
  for topic in etcd cni firewall strays services network hosts trust swap sysctls; do undo "$topic"; done
  [ ! -d "${journal?}" ] || rmdir "$journal"
  exit 0
fi

# shellcheck source=/dev/null
. "${variables_file?}"
read_peers
case $* in
  check)
    missing_forwarding
    missing_rules
    missing_openings
    ;;
  firewall) run_steps keep_forwarding guard set_routes forward_pods open_firewall ;;
  '')
    mkdir -p /run/bootkeel
    run_steps prepare_etcd find_vip_interface label_for_selinux load_modules close_pods set_sysctls set_swap \
      delegate_devices trust_cas set_hosts protect_links make_way_for_provider share_cni_plugins guard set_routes \
      forward_pods open_firewall
    ;;
  *) fail "give no argument, or one of firewall, check and undo" ;;
esac
