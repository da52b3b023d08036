import { BadInput } from "../../base/errors.ts";
import type { Role } from "../../config/scalars.ts";
import { UNITS } from "../../render/paths.ts";

export type LogSource = ({ readonly unit: string } | { readonly container: string }) & {
  /** The machines that may have it, where that is not all. */
  readonly roles?: readonly Role[];
};

export interface LogRange {
  /** How many of the last lines. For a pod, that is of each run whose log the kubelet still has. */
  readonly lines: number;
  readonly follow?: boolean;
}

/** The script's exit status on a machine that has never run the component. */
export const NO_LOG = 3;

const onControllers = (container: string): LogSource => ({ container, roles: ["control-plane"] });

const SOURCES: ReadonlyMap<string, LogSource> = new Map<string, LogSource>([
  ["etcd", { container: "etcd", roles: ["control-plane", "etcd"] }],
  ...["kube-apiserver", "kube-controller-manager", "kube-scheduler", "keepalived"].map(
    (name) => [name, onControllers(name)] as const,
  ),
  ...["balancer", "kube-proxy", "coredns"].map((container) => [container, { container }] as const),
  ...Object.entries(UNITS).map(([name, unit]) => [name, { unit }] as const),
]);

export function sourceOf(component: string): LogSource {
  const source = SOURCES.get(component) ?? SOURCES.get(`kube-${component}`);
  if (source) return source;
  throw new BadInput("logs.unknown-component", `there is no component named ${component}`, {
    fix: `Name one of ${[...SOURCES.keys()].join(", ")}. For other pods, use \`kubectl logs\`.`,
  });
}

export function logScript(source: LogSource, range: LogRange, podLogs = "/var/log/pods"): string {
  return "unit" in source
    ? unitScript(source.unit, range)
    : podScript(`${podLogs}/kube-system_*/${source.container}/*.log`, range);
}

function unitScript(unit: string, { lines, follow }: LogRange): string {
  const journal = `journalctl --quiet --no-pager --no-hostname -o short-iso -u ${unit}`;
  return `[ -n "$(${journal} -n 1)" ] || exit ${NO_LOG}
${follow ? `${journal} -n ${lines} --follow & cat > /dev/null; kill $!` : `${journal} -n ${lines}`}`;
}

/** Each run of a container has a file of its own, so one that restarts is followed into its next. */
function podScript(files: string, { lines, follow }: LogRange): string {
  const list = `list() { ls -tr ${files} 2> /dev/null; }; [ -n "$(list)" ] || exit ${NO_LOG}`;
  if (!follow) return `${list}\nfor file in $(list); do tail -n ${lines} "$file" || :; done`;
  return `${list}
seen=; tails=; from=${lines}
trap 'kill $tails 2> /dev/null' EXIT
while :; do
  for file in $(list); do
    case "$seen " in *" $file "*) continue;; esac
    seen="$seen $file"; tail -n $from -F "$file" 2> /dev/null & tails="$tails $!"
    sleep 0.1
  done
  from=+1
  if timeout --foreground 1 cat > /dev/null; then exit 0; fi
done`;
}

/** Turns the runtime's records back into the program's lines. It splits a long line into several, tagged P. */
export function lineJoiner(source: LogSource): (record: string) => string | undefined {
  let begun = "";
  return (record) => {
    const [prefix, tag] = ("container" in source && /^\S+ std(?:out|err) ([FP]) ?/.exec(record)) || [""];
    const line = begun + record.slice(prefix.length);
    begun = tag === "P" ? line : "";
    return tag === "P" ? undefined : line;
  };
}
