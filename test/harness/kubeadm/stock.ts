import { quietTask } from "../../../src/base/events.ts";
import type { JsonObject } from "../../../src/base/json.ts";
import { loadCluster } from "../../../src/config/load.ts";
import { readUserValues } from "../../../src/config/values.ts";
import { openReleases } from "../../../src/release/open.ts";
import type { ArtifactSource, Release } from "../../../src/release/release.ts";
import { condaPrograms } from "../conda.ts";
import { Project } from "../project.ts";

export const KUBEADM_API = "kubeadm.k8s.io/v1beta4";

/** The allowances that Bootkeel too makes on hosts that share a kernel. */
export const KUBELET_ALLOWANCES: JsonObject = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  failSwapOn: false,
  oomScoreAdj: 0,
  imageGCHighThresholdPercent: 100,
  evictionHard: { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" },
};
export const PROXY_ALLOWANCES: JsonObject = {
  apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
  kind: "KubeProxyConfiguration",
  oomScoreAdj: 0,
  conntrack: { maxPerCore: 0 },
};

/** The very programs and images that Bootkeel installs, and the kubeadm of their version. */
export interface Stock {
  readonly release: Release;
  readonly artifacts: ArtifactSource;
  readonly kubeadm: string;
}

export async function stockOf(version: string): Promise<Stock> {
  const project = new Project({ kubernetes: { version }, machines: [{ name: "c1", role: "control-plane" }] });
  await project.fetchRelease();
  const loaded = await loadCluster([project.file]);
  const releases = await openReleases({ loaded, values: readUserValues(loaded), locked: false });
  const release = await releases.resolve(undefined, quietTask);
  return {
    release,
    artifacts: releases.artifacts(release),
    kubeadm: `${await condaPrograms(`kubernetes-node=${release.kubernetes}`)}/kubeadm`,
  };
}
