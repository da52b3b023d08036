import { INIT } from "../sandbox/system-layer.ts";

export const NODE_INIT = "/usr/local/lib/node-init";
/** The pod ranges, on a machine that shares the network of the engine's host. */
export const FORWARDED_RANGES = "BOOTKEEL_FORWARD";

/** Never routed, so it hides nothing. */
const RESOLVER = "192.0.0.53";

/** An engine mounts cgroups read-only. They are the container's own, beneath its limits. */
const CGROUPS = `for point in $(findmnt -rno TARGET -R /sys/fs/cgroup); do mount -o remount,bind,rw "$point"; done
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  # A cgroup with processes can give its children no controllers, and \`docker exec\` joins this one until it has.
  cd /sys/fs/cgroup; mkdir -p init.scope
  controllers=$(sed 's/[^ ][^ ]*/+&/g' cgroup.controllers)
  for _ in 1 2 3 4 5 6 7 8 9; do
    for pid in $(cat cgroup.procs); do echo "$pid" 2>/dev/null >init.scope/cgroup.procs || true; done
    if echo "$controllers" 2>/dev/null >cgroup.subtree_control; then break; fi
  done
  cd /
else
  export SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1
  set -- systemd.unified_cgroup_hierarchy=0
fi`;

/** Docker's name server is on loopback, on ports that change at each start. Pods need it at another address. */
const NAME_SERVER = `if grep -q '^nameserver 127.0.0.11$' /etc/resolv.conf; then
  port() { ss -Hln "--$1" src 127.0.0.11 | sed -n '1s/.*127.0.0.11:\\([0-9]*\\).*/\\1/p'; }
  echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
  for hook in prerouting output; do
    echo "table ip engine-dns { chain $hook { type nat hook $hook priority -110;"
    for kind in udp tcp; do echo "ip daddr ${RESOLVER} $kind dport 53 dnat to 127.0.0.11:$(port $kind);"; done
    echo '}; }'
  done | nft -f -
  sed 's/^nameserver 127.0.0.11$/nameserver ${RESOLVER}/' /etc/resolv.conf >/run/resolv.conf
  mount --bind /run/resolv.conf /etc/resolv.conf
fi`;

/**
 * Docker drops what its host forwards for anyone else, and keeps one chain for exceptions. These let pods out, and
 * let in only replies and what a Service or a host port sent on. The engine may use either kind of iptables.
 */
const FORWARDING = `each_forwarding_rule() {
  for range in \${${FORWARDED_RANGES}:-}; do
    case $range in *:*) family=ip6tables ;; *) family=iptables ;; esac
    for tool in $family-nft $family-legacy; do
      # Merely asking would make the kernel set up legacy tables.
      case $tool in *-legacy) grep -qs filter "/proc/net/\${family%tables}_tables_names" || continue ;; esac
      $tool -w -S DOCKER-USER >/dev/null 2>&1 || continue
      for match in "-s $range" "-d $range -m conntrack --ctstate RELATED,ESTABLISHED,DNAT"; do
        "$1" "$tool -w" "DOCKER-USER $match -m comment --comment bootkeel -j ACCEPT"
      done
    done
  done
}
add_rule() { $1 -C $2 2>/dev/null || $1 -I $2; }
delete_rule() { ! $1 -C $2 2>/dev/null || $1 -D $2; }`;

export const CLOSE_FORWARDING = `set -eu\n${FORWARDING}\neach_forwarding_rule delete_rule`;

/** Makes of a container what runc makes of a sandbox's host, and then boots it as one. */
export const NODE_INIT_SCRIPT = `set -eu
[ -s /etc/machine-id ] || tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
${CGROUPS}
mount --bind /proc/sys/net /proc/sys/net; mount -o remount,bind,rw /proc/sys/net
${NAME_SERVER}
${FORWARDING}
each_forwarding_rule add_rule
exec /bin/sh ${INIT} "$@"
`;
