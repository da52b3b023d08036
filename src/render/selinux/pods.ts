import { isJsonObject } from "../../base/json.ts";
import { mergeJson } from "../../base/merge.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { withPodSpec } from "../addons/pod-images.ts";
import type { RenderInput } from "../input.ts";

/** A machine that shares its kernel has no policy of its own. */
export function confinesPods({ cluster, sharesKernel }: Pick<RenderInput, "cluster" | "sharesKernel">): boolean {
  return cluster.security.selinuxConfinement === true && !sharesKernel;
}

/** Gives `spc_t` to a pod of Bootkeel's that mounts the machine's files, which the type of other pods may not use. */
export function withHostAccess(input: Pick<RenderInput, "cluster" | "sharesKernel">, object: KubeObject): KubeObject {
  if (!confinesPods(input)) return object;
  return withPodSpec(object, (pod) =>
    [pod.volumes].flat().some((volume) => isJsonObject(volume) && volume.hostPath)
      ? mergeJson({ securityContext: { seLinuxOptions: { type: "spc_t" } } }, pod)
      : pod,
  );
}
