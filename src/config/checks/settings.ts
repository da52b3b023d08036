import { durationMs } from "../../base/duration.ts";
import { type Cluster, podFamilies } from "../cluster.ts";
import type { Problem } from "../problem.ts";
import { issuerProblems } from "../settings/issuers.ts";
import { type Check, conflict, settingsBlocks, warning } from "./check.ts";

export const settingChecks: readonly Check[] = [
  { needs: [], problems: settings },
  { needs: [], problems: issuerProblems },
  { needs: [], problems: unresolved },
];

function unresolved(cluster: Cluster): Problem[] {
  const fix = "Deal with it or decide to do without it, then delete this entry.";
  return (cluster.unresolved ?? []).map((text, index) =>
    conflict(["unresolved", index], `stops the takeover: ${text.replace(/\.$/, "")}`, fix, "config.unresolved"),
  );
}

const REMOVED_WITH_CLUSTER =
  /^\/(run|(opt|etc|var\/lib)\/bootkeel|etc\/kubernetes|(opt|var\/lib)\/containerd|var\/lib\/(cni|kubelet)|var\/log\/(containers|kubernetes|pods))\//;

const POD_SYSCTLS = {
  4: ["net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding", "net.bridge.bridge-nf-call-iptables"],
  6: ["net.ipv6.conf.all.forwarding", "net.bridge.bridge-nf-call-ip6tables"],
} as const;

function* settings(cluster: Cluster): Iterable<Problem> {
  const { controlPlane, etcd, proxy, security } = cluster;
  if (controlPlane.vipInterface && !controlPlane.vip) {
    yield conflict(["controlPlane", "vipInterface"], "has no effect without a vip", "Set controlPlane.vip too.");
  }
  if (etcd.mount && !`${etcd.dataDir}/`.startsWith(`${etcd.mount}/`)) {
    const fix = `Put the data on it, as in dataDir: ${etcd.mount}/etcd.`;
    yield conflict(["etcd", "mount"], `${etcd.mount} does not hold etcd.dataDir ${etcd.dataDir}`, fix);
  }
  // etcd makes this folder private to root.
  if (/^\/[^/]+$|^\/(var\/(lib|log)|usr\/(s?bin|lib|local)|etc\/kubernetes)$/.test(etcd.dataDir)) {
    const fix = `Give etcd a folder of its own, such as ${etcd.dataDir}/etcd.`;
    yield conflict(["etcd", "dataDir"], `${etcd.dataDir} is a top-level or system folder`, fix);
  }
  const kept = [
    [["backup", "directory"], cluster.backup ? cluster.backup.directory : undefined],
    [["addons", "storage", "directory"], cluster.addons.storage?.directory],
  ] as const;
  for (const [path, folder] of kept) {
    if (!folder || !REMOVED_WITH_CLUSTER.test(`${folder}/`)) continue;
    yield conflict(
      path,
      `${folder} would be deleted with the cluster, or by a reboot`,
      "Leave it out, or use a folder such as /srv/bootkeel.",
    );
  }
  const lifetimeMs = durationMs(security.certificateLifetime ?? "3650d");
  if (lifetimeMs > durationMs("3650d")) {
    yield conflict(["security", "certificateLifetime"], "is longer than ten years", "Use 3650d or less.");
  } else if (lifetimeMs < durationMs("2190d")) {
    const message = "lets the control plane stop if no `apply` is run for half that long";
    yield warning(["security", "certificateLifetime"], message, "Leave it out, or apply on a schedule.");
  }
  for (const key of ["http", "https"] as const) {
    const url = proxy?.[key];
    if (typeof url === "string" && new URL(url).password !== "") {
      yield warning(["proxy", key], "holds a password", "Keep it out of the file with {env: NAME} or {file: PATH}.");
    }
  }
  const needed = new Set<string>(podFamilies(cluster.network).flatMap((family) => POD_SYSCTLS[family]));
  for (const [path, { containerd, sysctls = {} }] of settingsBlocks(cluster)) {
    for (const [name] of Object.entries(sysctls).filter(([name, value]) => needed.has(name) && value.trim() === "0")) {
      yield conflict([...path, "sysctls", name], "must stay 1, or pods lose their network", "Remove it.");
    }
    if (containerd?.use === "existing" && containerd.config) {
      const fix = "Remove it, and set that containerd up yourself.";
      yield conflict([...path, "containerd", "config"], "has no effect with use: existing", fix);
    }
  }
}
