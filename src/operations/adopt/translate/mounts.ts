import type { JsonObject } from "../../../base/json.ts";
import type { ComponentKey } from "../../../config/cluster.ts";
import type { Mount } from "../kubeadm/static-pods.ts";
import { type Findings, note, setting, unresolved } from "./findings.ts";

/** `own` are the paths that Bootkeel mounts in that container, where a second mount would make the pod invalid. */
export function* carriedMounts(
  key: ComponentKey,
  program: string,
  mounts: readonly Mount[],
  own: readonly string[],
): Findings {
  const volumes: JsonObject[] = [];
  for (const { name, hostPath, mountPath, readOnly } of mounts) {
    if (hostPath === undefined) {
      yield unresolved(
        `${program} mounts ${name}, which is no hostPath. To keep it, add it to the component's patches.`,
      );
    } else if (!own.includes(mountPath)) {
      volumes.push({ hostPath, ...(mountPath !== hostPath && { mountPath }), ...(!readOnly && { readOnly }) });
      if (readOnly)
        yield note(`${program} mounts ${hostPath}. A new machine gets only the files there that flags name.`);
    } else if (hostPath !== mountPath) {
      yield unresolved(
        `${program} mounts ${hostPath} at ${mountPath}, where Bootkeel mounts the machine's ${mountPath}.`,
      );
    }
  }
  if (volumes.length > 0) yield setting(["components", key, "volumes"], volumes);
}
