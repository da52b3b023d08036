import { quote } from "../../base/shell.ts";
import { REVISION_VARIABLE } from "../../render/machine-config.ts";
import { PATHS } from "../../render/paths.ts";
import { KUBEADM_COPY, RUN_DIRECTORY } from "./install-manifest.ts";

export const PROGRAMS_HOME = "/opt/bootkeel";
/** Marks the images that Bootkeel imported, once they are whole and pinned. */
export const IMAGE_LABEL = "bootkeel/system";

/** Sets `$ctr` to the newest one that Bootkeel installed, or else to the machine's own. */
export const FIND_CTR = `ctr=ctr; for found in ${PROGRAMS_HOME}/containerd/*/bin/ctr; do [ ! -x "$found" ] || ctr=$found; done`;

/** Runs the agent's Node.js with these quoted arguments, or nothing on a machine that does not have it yet. */
export function withNode(words: string): string {
  return `for node in ${PROGRAMS_HOME}/node/*/bin/node; do [ ! -x "$node" ] || "$node" ${words}; break; done`;
}

/** Needs `$ctr`. */
export const LIST_OUR_IMAGES = `"$ctr" -n k8s.io images ls -q 'labels."${IMAGE_LABEL}"==true'`;

/**
 * Gives an imported image its other names, and pins it, so that the kubelet never collects what an air-gapped machine
 * could not get back. Needs `$ctr`.
 */
export function pinImage(storeNames: readonly string[]): string {
  const [storeName = "", ...aliases] = storeNames;
  return [
    ...aliases.map((alias) => `tag --force ${quote(storeName)} ${quote(alias)}`),
    ...storeNames.map((each) => `label ${quote(each)} io.cri-containerd.pinned=pinned ${IMAGE_LABEL}=true`),
  ]
    .map((command) => `"$ctr" -n k8s.io images ${command} > /dev/null`)
    .join("\n");
}

/** Stands for the revision of a component that runs as kubeadm set it up, which has none. */
export const KUBEADM_REVISION = "kubeadm";

/** The environment is read before the arguments, since a process that is ending loses both. */
const KUBEADMS_FUNCTION = `kubeadms() {
  grep -Hsx -E 'etcd|kubelet|kube-(apiserver|controller|scheduler)' /proc/[0-9]*/comm | while IFS=: read -r comm name; do
    process=\${comm%/comm}
    if [ ! "$process/ns/net" -ef /proc/1/ns/net ] || grep -qsz '^${REVISION_VARIABLE}=' "$process/environ"; then continue; fi
    [ "$name" != kube-controller ] || name=kube-controller-manager
    if grep -qsa ${PATHS.kubernetes}/ "$process/cmdline"; then echo "\${process#/proc/} $name:${KUBEADM_REVISION}"; fi
  done
}`;

/**
 * `marked PATTERN` prints `PID NAME:REVISION` for each process whose revision matches. Only the machine's own
 * network namespace counts, so an ordinary pod cannot pose as a component.
 */
export const MARKED_FUNCTION = `${KUBEADMS_FUNCTION}
marked() {
  [ ! -d ${KUBEADM_COPY} ] || kubeadms | grep -E " ($1)\\$" || :
  grep -Hasz -E "^${REVISION_VARIABLE}=($1)\\$" /proc/[0-9]*/environ | tr '\\0' '\\n' | while IFS= read -r line; do
    process=\${line%%/environ:*}
    if [ "$process/ns/net" -ef /proc/1/ns/net ]; then echo "\${process#/proc/} \${line#*=}"; fi
  done
}`;

/** A script of a run that was killed may still be going, so scripts that change files take turns. */
export const TAKE_TURN = `mkdir -p ${RUN_DIRECTORY}; exec 9> ${RUN_DIRECTORY}/turn; flock 9`;

/** The rest of each line of a script's output that starts with the word `tag`. */
export function tagged(output: string, tag: string): string[] {
  return output.split("\n").flatMap((line) => (line.startsWith(`${tag} `) ? [line.slice(tag.length + 1)] : []));
}

/** Prints the pids of the machine's own processes of this name. One in another network is a pod, or another cluster's. */
export function pidsScript(name: string): string {
  return `for comm in $(grep -lx ${quote(name)} /proc/[0-9]*/comm 2> /dev/null || :); do
  process=\${comm%/comm}
  if [ "$process/ns/net" -ef /proc/self/ns/net ]; then echo "\${process#/proc/}"; fi
done`;
}
