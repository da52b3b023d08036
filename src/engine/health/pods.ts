import { posix } from "node:path";
import { quote } from "../../base/shell.ts";
import { type Cluster, listOf } from "../../config/cluster.ts";
import { ANSWER_MS } from "../../host/deadline.ts";
import type { Host } from "../../host/host.ts";
import { familyOf } from "../../net/address.ts";
import { REVISION_VARIABLE } from "../../render/machine-config.ts";
import { PATHS } from "../../render/paths.ts";
import { RUNNING_CHECKPOINTS_GLOB } from "../../render/self-hosting/names.ts";
import { PROGRAMS_HOME, tagged } from "../machine/scripts.ts";
import type { MachineFacts } from "../observed.ts";
import type { Finding } from "./finding.ts";

const FORWARDING = { 4: "net.ipv4.ip_forward", 6: "net.ipv6.conf.all.forwarding" } as const;
/** Those that are run anew for each pod, or by these checks. */
const PROGRAMS = ["cni", "containerd", "node"];

/** What leaves a Node Ready, and yet spoils its next pod. */
export async function podFindings(host: Host, cluster: Cluster, facts: MachineFacts): Promise<Finding[]> {
  const { stdout } = await host.run(podScript(cluster), { timeoutMs: ANSWER_MS });
  const lost = PROGRAMS.filter((name) => !facts.programs.some((path) => path.startsWith(`${PROGRAMS_HOME}/${name}/`)));
  const lacksPause = !facts.runtimeProblem && !facts.images.some((name) => /\/pause[:@]/.test(name));
  return [
    ...lost.map((name) => ({
      problem: `${PROGRAMS_HOME}/${name} is gone`,
      fix: "`bootkeel apply` installs it again.",
    })),
    ...(lacksPause && lost.length === 0
      ? [{ problem: "the pause image is gone, and every new pod needs it", fix: "`bootkeel apply` imports it again." }]
      : []),
    ...tagged(stdout, "off").map((key) => ({
      problem: `${key} is 0, so its pods reach nothing beyond it`,
      fix: `Its agent turns it on again. If it stays off, remove what does that from /etc/sysctl.conf and /etc/sysctl.d.`,
    })),
    ...tagged(stdout, "network").map((path) => ({
      problem: `${path} comes before the cluster's own pod network, and so gives new pods their addresses`,
      fix: "Move it out of that folder, and delete the pods that were started with it.",
    })),
    ...tagged(stdout, "copy")
      .filter((path) => !(path in facts.files))
      .map((path) => ({
        problem: `${path} is a copy of a static pod's manifest, which the kubelet may run in place of the real one`,
        fix: "Move it out of that folder.",
      })),
  ];
}

function podScript({ network }: Cluster): string {
  const keys = listOf(network.podCIDR).map((range) => FORWARDING[familyOf(range)]);
  // Multus and its like come first on purpose, and hand each pod on.
  const firstNetwork = `for file in ${posix.dirname(PATHS.cniConfig)}/*; do
  case $file in *.conf | *.conflist | *.json) grep -qs -e bootkeel -e multus "$file" || echo "network $file"; break;; esac
done`;
  return `${keys.map((key) => `! grep -qsx 0 /proc/sys/${key.replaceAll(".", "/")} || echo ${quote(`off ${key}`)}`).join("\n")}
${network.provider === "builtin" ? firstNetwork : ""}
for file in ${PATHS.manifests}/*; do
  case $file in ${RUNNING_CHECKPOINTS_GLOB}) continue;; esac
  ! grep -qs ${REVISION_VARIABLE} "$file" || echo "copy $file"
done`;
}
