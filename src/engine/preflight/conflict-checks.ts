import { dirname } from "node:path/posix";
import { compareVersions } from "../../release/table.ts";
import { networkNeeds } from "../../render/networks/needs.ts";
import { PATHS } from "../../render/paths.ts";
import { type Facts, firstOf, linesOf } from "./facts.ts";
import type { Check } from "./system-checks.ts";

const remains: Check = function* (facts, { adopts }) {
  if (adopts) return;
  const units = linesOf(facts, "active").filter((unit) => unit !== "containerd");
  const evidence = [...units.map((unit) => `${unit}.service is running`), ...linesOf(facts, "remains")];
  if (evidence.length === 0) return;
  yield {
    check: "remains",
    problem: "it holds the remains of another cluster",
    evidence,
    fix: "Remove that cluster with the tool that made it, such as `kubeadm reset`, and move away what else is in the folders above.",
  };
};

const cni: Check = function* (facts, { cluster }) {
  const { cniConfig } = networkNeeds(cluster.network);
  if (!cniConfig) return;
  // containerd uses only the first file.
  const earlier = linesOf(facts, "cni").filter((name) => /\.(conf|conflist|json)$/.test(name) && name < cniConfig);
  if (earlier.length === 0) return;
  yield {
    check: "cni",
    problem: `another pod network's configuration would be used in place of Bootkeel's: ${earlier.join(", ")}`,
    fix: `Move it out of ${dirname(PATHS.cniConfig)}, or set network.provider to none.`,
  };
};

const containerd: Check = function* (facts, expected) {
  const running = linesOf(facts, "active").includes("containerd");
  const [path] = linesOf(facts, "containerd");
  if (facts.machine.settings.containerd?.use === "existing") {
    if (running) yield* existingContainerd(facts, expected);
    else {
      const fix = "Run `systemctl enable --now containerd`, or take containerd.use out of the file.";
      yield { check: "containerd", problem: "containerd.use is existing, but containerd.service is not running", fix };
    }
  } else if (running || path) {
    yield {
      check: "containerd",
      problem: `it already ${running ? "runs" : "has"} a containerd, which Bootkeel will not reconfigure unasked`,
      evidence: linesOf(facts, "containerd"),
      fix: "Set containerd.use to existing, or uninstall it. With this check waived, Bootkeel's takes its place until destroy.",
    };
  }
};

function settingOf(facts: Facts, name: RegExp): string {
  const lines = linesOf(facts, "containerd-config").filter((line) => name.test(line.split(" ")[0] ?? ""));
  return lines.map((line) => line.replace(/^\S+ = /, "")).join(" ");
}

const existingContainerd: Check = function* (facts, { cluster, release, adopts }) {
  const edit = (change: string): string =>
    `In ${firstOf(facts, "containerd-file") || PATHS.containerdConfig}, ${change}; then restart containerd.`;
  const refusal = (problem: string, fix: string) =>
    ({ check: "containerd", problem: `its containerd ${problem}`, fix }) as const;
  const version = /\bv?(\d+\.\d+\.\d+)/.exec(linesOf(facts, "containerd")[1] ?? "")?.[1];
  const oldest = compareVersions(release.kubernetes, "1.36") < 0 ? "1.7" : "2.0";
  if (version && compareVersions(version, oldest) < 0) {
    const problem = `is ${version}, and Kubernetes ${release.kubernetes} needs ${oldest} or later`;
    yield refusal(problem, "Upgrade it, or uninstall it and let Bootkeel bring its own.");
  }
  if (/\bcri\b/.test(settingOf(facts, /^disabled_plugins$/))) {
    yield refusal("has the CRI plugin, which the kubelet talks to, disabled", edit("take cri out of disabled_plugins"));
  } else if (!settingOf(facts, /^SystemdCgroup$/).includes("true")) {
    yield refusal("does not use systemd's cgroups, as the kubelet does", edit("set SystemdCgroup = true for runc"));
  }
  const folders = settingOf(facts, /^bin_dirs?$/);
  const usable = [PATHS.sharedCniPlugins, ...linesOf(facts, "cni-plugins").map((plugin) => dirname(plugin))];
  if (cluster.network.provider === "builtin" && folders !== "" && !usable.some((folder) => folders.includes(folder))) {
    yield refusal(`looks for CNI plugins in ${folders}`, edit(`set bin_dir to ${PATHS.sharedCniPlugins}`));
  }
  const pause = settingOf(facts, /^sandbox(_image)?$/);
  if (!adopts && pause !== "" && !pause.includes(release.images.pause.reference)) {
    const fix = `If it cannot be pulled there: ${edit(`set the sandbox image to ${release.images.pause.reference}`)}`;
    yield { ...refusal(`starts pods with ${pause}, which Bootkeel does not bring`, fix), warning: true };
  }
  if (cluster.proxy || Object.keys(cluster.registries).length > 0) {
    const fix = "Give it the same settings yourself.";
    yield { ...refusal("is left as it is, so proxy and registries do not apply to it", fix), warning: true };
  }
};

/** Whatever else is, or was, on the machine. */
export const CONFLICT_CHECKS: readonly Check[] = [remains, cni, containerd];
