import { controllersOf, type Machine } from "../../config/machine.ts";
import { PORTS } from "../../render/ports.ts";
import type { Expectations } from "./finding.ts";

export interface Probe {
  readonly from: Machine;
  readonly to: Machine;
  /** Absent for a probe of the path's MTU. */
  readonly port?: number;
}

/** The paths that a fresh machine is an end of. Their number grows with the machines, not with their pairs. */
export function probesFor({ machines, etcdMembers }: Expectations, fresh: ReadonlySet<string>): Probe[] {
  const controllers = controllersOf(machines);
  const members = machines.filter(({ name }) => etcdMembers.has(name));
  const between = (sources: readonly Machine[], targets: readonly Machine[], port?: number): Probe[] =>
    sources.flatMap((from) => targets.map((to) => ({ from, to, port })));
  const all = [
    ...between(machines, controllers, PORTS.api),
    ...between(members, members, PORTS.etcdPeer),
    ...between(controllers, members, PORTS.etcdClient),
    ...machines.flatMap((machine, index) => {
      const others = controllers.filter((controller) => controller !== machine);
      const controller = others.slice(index % others.length).slice(0, 1);
      const neighbour = machines[(index + 1) % machines.length] ?? machine;
      return [
        ...between(controller, [machine], PORTS.kubelet),
        ...between([machine], [...new Set([...controller, neighbour])]),
      ];
    }),
  ];
  return all.filter(({ from, to }) => from !== to && (fresh.has(from.name) || fresh.has(to.name)));
}

/**
 * Nothing listens yet, so a reset from the peer is what an open path looks like. A firewall's "port unreachable"
 * gives the same error, and is told apart by the kernel's count of such messages.
 */
const FUNCTIONS = String.raw`export LC_ALL=C
dial() { timeout 4 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" 2>&1; }
unreachables() {
  { grep '^Icmp: [0-9]' /proc/net/snmp | cut -d' ' -f5; grep '^Icmp6InDestUnreachs' /proc/net/snmp6; } 2>/dev/null
}
port() {
  said=$(dial "$2" "$3") && return
  case $said in
    *refused*) [ "$(unreachables)" = "$quiet" ] || echo "$1 suspect $2 $3" ;;
    '') echo "$1 dropped" ;;
    *) echo "$1 failed $(echo "$said" | sed -n '1s/.*: //p')" ;;
  esac
}
rejected() {
  for _ in 1 2 3 4 5; do
    before=$(unreachables)
    said=$(dial "$1" "$2") && return 1
    # The kernel limits how often it sends them, and stays silent beyond that.
    [ -n "$said" ] || return 0
    [ "$(unreachables)" != "$before" ] || return 1
  done
}
passes() { ping -nq -c "$3" -i 0.2 -W 1 -M do -s $(($2 - headers)) "$1" >/dev/null 2>&1; }
path() {
  command -v ping >/dev/null || { echo "$1 unknown"; return; }
  case $2 in *:*) headers=48 ;; *) headers=28 ;; esac
  passes "$2" "$3" 1 || passes "$2" "$3" 2 && return
  passes "$2" 576 2 || { echo "$1 unknown"; return; }
  told=$(ip route get "$2" | sed -n 's/.* mtu \(lock \)*\([0-9]*\).*/\2/p')
  if [ -n "$told" ] && passes "$2" "$told" 2; then echo "$1 told $told"; return; fi
  best=576
  for step in 1000 100 10 1; do
    best=$({ echo $best; for n in 1 2 3 4 5 6 7 8 9; do
      size=$((best + n * step)); passes "$2" $size 1 && echo $size &
    done; wait; } | sort -n | tail -n 1)
  done
  [ "$best" -ge "$3" ] || echo "$1 hole $best"
}
quiet=$(unreachables)`;

const AT_ONCE = 48;

/** Prints `INDEX OUTCOME DETAIL` for each probe that finds something. */
export function probeScript(probes: readonly Probe[], mtu: number): string {
  const lines = probes.map(({ to, port }, index) => {
    const command = port ? `port ${index} ${to.address} ${port}` : `path ${index} ${to.address} ${mtu}`;
    return `${command} &${(index + 1) % AT_ONCE === 0 ? " wait" : ""}`;
  });
  return `${FUNCTIONS}
results=$(${lines.join("\n")}
wait)
echo "$results" | while read -r index outcome detail; do
  if [ "$outcome" != suspect ]; then echo "$index $outcome $detail"
  elif rejected $detail </dev/null; then echo "$index rejected"; fi
done`;
}
