import { BootkeelError } from "../../../base/errors.ts";
import { SUPPORTED_MINORS } from "../../../config/schema/file.ts";
import { minorOf } from "../../../release/table.ts";
import { plainVersion } from "../kubeadm/nodes.ts";
import type { SurveyedNode } from "../survey/types.ts";

/** The one version that the control plane runs. Nothing else is worth saying of a cluster that has none of the table's. */
export function runningVersion(controllers: readonly SurveyedNode[]): string {
  const evidence = controllers.map(({ node, apiVersion }) => `${node.metadata.name} runs ${apiVersion}`);
  const [version = "", other] = new Set(controllers.map(({ apiVersion }) => plainVersion(apiVersion)));
  if (other !== undefined) {
    const fix = "Finish the upgrade with kubeadm first.";
    throw new BootkeelError("adopt.version", "the API servers run different versions", { evidence, fix });
  }
  if (SUPPORTED_MINORS.includes(minorOf(version))) return version;
  const [oldest = "", newest = ""] = [SUPPORTED_MINORS[0], SUPPORTED_MINORS.at(-1)];
  const isOld = Number(version.split(".")[1]) < Number(oldest.split(".")[1]);
  throw new BootkeelError("adopt.version", `the cluster runs ${version}, and Bootkeel knows ${oldest} to ${newest}`, {
    fix: isOld ? `Upgrade it to ${oldest} with kubeadm first.` : "Upgrade Bootkeel.",
  });
}
