import { posix } from "node:path";
import { quote, quoteAll } from "../../base/shell.ts";
import type { Component, MachineFile } from "../../render/machine-config.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import {
  INSTALL_MANIFEST_FUNCTIONS,
  INSTALL_MANIFEST_PATH,
  ORIGINALS,
  RUN_DIRECTORY,
} from "../machine/install-manifest.ts";
import { FIND_CTR, IMAGE_LABEL, MARKED_FUNCTION, TAKE_TURN } from "../machine/scripts.ts";
import { withBootstrap } from "../planner/machine-diff.ts";
import type { ComponentChange } from "../step.ts";
import { desiredComponent, type MachineContext, runOn } from "./context.ts";
import type { ActionOf } from "./traits.ts";
import { writeFiles } from "./write-files.ts";

export interface Delivery {
  readonly component: Component;
  readonly change: ComponentChange;
  readonly files: readonly MachineFile[];
}

export function deliveryOf(context: MachineContext, change: ComponentChange): Delivery {
  const component = withBootstrap(desiredComponent(context, change.name), change.bootstrap);
  return { component, change, files: component.files.filter((file) => change.paths.includes(file.path)) };
}

/** Touched when a component is started, so that only later exits count against it. */
export function startStamp(component: Pick<Component, "name">): string {
  return `${RUN_DIRECTORY}/started-${component.name}`;
}

/** Writes the components' files and starts, restarts or reloads them, in one round trip. `first` runs before any write. */
export async function deliver(context: MachineContext, deliveries: readonly Delivery[], first = ""): Promise<void> {
  const files = new Map(deliveries.flatMap((delivery) => delivery.files).map((file) => [file.path, file]));
  const started = deliveries.filter(({ change }) => change.how !== "update");
  const script = [
    TAKE_TURN,
    INSTALL_MANIFEST_FUNCTIONS,
    MARKED_FUNCTION,
    first,
    ...started.map(({ component }) => `: > ${startStamp(component)}`),
    writeFiles([...files.values()]),
    activateUnits(deliveries),
    ...deliveries.map(signalPod),
    needsNudge(deliveries) ? restartUnit(UNITS.kubelet) : "",
  ].join("\n");
  const names = deliveries.map(({ component }) => component.name).join(", ");
  await runOn(context, script, `set up ${names}`);
}

function activateUnits(deliveries: readonly Delivery[]): string {
  const units = deliveries.flatMap(({ component: { runtime }, change }) =>
    runtime.kind === "unit" ? [{ unit: runtime.unit, restarts: change.how !== "update" }] : [],
  );
  if (units.length === 0) return "";
  return [
    ...units.map(({ unit }) => `note unit ${unit}`),
    `systemctl enable --quiet --no-reload ${units.map(({ unit }) => unit).join(" ")}`,
    "systemctl daemon-reload",
    ...units.filter(({ restarts }) => restarts).map(({ unit }) => restartUnit(unit)),
  ].join("\n");
}

/**
 * A kubelet that starts asks the API for its Node before it mounts any pod's volumes. It gives up at once if it is
 * refused, but keeps trying a balancer with no API server behind it. So the balancer ends too, and starts as at boot.
 */
const END_BALANCER_IF_API_IS_DOWN = `${MARKED_FUNCTION}
for pod in etcd kube-apiserver; do
  if [ -e ${PATHS.manifests}/$pod.yaml ] && [ -z "$(marked "$pod:.*")" ]; then
    marked 'balancer:.*' | while read -r pid _; do kill -KILL "$pid" 2> /dev/null || :; done
  fi
done
`;

export function restartUnit(unit: string): string {
  const explain = `journalctl -u ${unit} -n 8 -o cat --no-pager >&2`;
  // A unit that has failed too often refuses to start until that is reset.
  const retry = `systemctl reset-failed ${unit} && systemctl restart ${unit}`;
  const first = unit === UNITS.kubelet ? END_BALANCER_IF_API_IS_DOWN : "";
  return `${first}systemctl restart ${unit} 2> /dev/null || { ${retry}; } 2> /dev/null || { ${explain}; exit 1; }`;
}

/** The kubelet acts on a changed manifest by itself. Where only other files changed, the process must be told. */
function signalPod({ component, change }: Delivery): string {
  const { runtime, name, reload } = component;
  if (runtime.kind !== "staticPod" || change.paths.includes(runtime.manifest)) return "";
  const signal = { restart: "TERM", update: reload, start: undefined }[change.how];
  if (!signal) return "";
  // The main process is the one that its pod's namespace numbers 1.
  return `marked '${name}:.*' | while read -r pid _; do
  if grep -qs '^NSpid:.*[[:space:]]1$' "/proc/$pid/status"; then kill -${signal} "$pid" || :; fi
done`;
}

/** A pod whose manifest is right but that is not running may be minutes into a back-off, which a new kubelet forgets. */
function needsNudge(deliveries: readonly Delivery[]): boolean {
  const stuck = ({ component: { runtime }, change }: Delivery): boolean =>
    runtime.kind === "staticPod" && change.how === "start" && !change.paths.includes(runtime.manifest);
  return (
    deliveries.some(stuck) && !deliveries.some(({ change }) => change.name === "kubelet" && change.how === "start")
  );
}

export async function reconnectKubelet(context: MachineContext): Promise<void> {
  await runOn(context, restartUnit(UNITS.kubelet), "restart the kubelet");
}

/** Removes files that left the configuration, putting back what they replaced, and frees old programs and images. */
export async function prune(context: MachineContext, action: ActionOf<"tidy">): Promise<void> {
  const units = action.files.filter((path) => posix.dirname(path) === PATHS.units).map((path) => posix.basename(path));
  const script = [
    TAKE_TURN,
    INSTALL_MANIFEST_FUNCTIONS,
    FIND_CTR,
    ...units.map((unit) => `if noted unit ${quote(unit)}; then systemctl disable --quiet --now ${quote(unit)}; fi`),
    ...action.files.map((path) => {
      const original = quote(ORIGINALS + path);
      return `if [ -e ${original} ] || [ -L ${original} ]; then cp -a --remove-destination ${original} ${quote(path)}; else rm -f ${quote(path)}; fi
grep -Fvx -e ${quote(`file ${path}`)} ${INSTALL_MANIFEST_PATH} > ${INSTALL_MANIFEST_PATH}.new; sync ${INSTALL_MANIFEST_PATH}.new; mv -f ${INSTALL_MANIFEST_PATH}.new ${INSTALL_MANIFEST_PATH}
rm -f ${original}`;
    }),
    // Renamed first, so that a half-deleted program is never taken for a whole one.
    ...action.programs.map((path) => {
      const doomed = quote(`${posix.dirname(path)}/.retired`);
      return `rm -rf --one-file-system ${doomed}; mv -T ${quote(path)} ${doomed}; rm -rf --one-file-system ${doomed}`;
    }),
    // Pods may still run from them, so they are only handed to the kubelet's own collection.
    ...action.images.map(
      (name) =>
        `"$ctr" -n k8s.io images label ${quoteAll([name, "io.cri-containerd.pinned=", `${IMAGE_LABEL}=`])} > /dev/null`,
    ),
  ].join("\n");
  await runOn(context, script, "remove what it no longer needs");
}
