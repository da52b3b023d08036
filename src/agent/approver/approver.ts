import { allOf } from "../../base/promises.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import type { CertificateSigningRequest } from "../../kube/types.ts";
import type { Inventory } from "../../render/inventory.ts";
import { type InventoryListener, withInventory } from "../inventory.ts";
import { type RoleContext, watched } from "../reconciler.ts";
import { judge } from "./verdict.ts";

export const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/** Approves or denies kubelets' certificate requests. Every controller runs one, and the first to answer wins. */
export function startApprover(context: RoleContext, client: KubeClient): InventoryListener {
  async function answer(request: CertificateSigningRequest, inventory: Inventory): Promise<void> {
    const verdict = judge(request, inventory);
    if (!verdict) return;
    const { name } = request.metadata;
    const status = { conditions: [{ ...verdict, status: "True", reason: "BootkeelInventory" }] };
    // The body carries the resourceVersion, so the verdict applies only to the very object that was judged.
    const body = { ...request, apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest", status };
    const sent = client.request("PUT", `${REQUESTS}/${encodeURIComponent(name)}/approval`, { body });
    if (!(await unlessRefused([404, 409], sent))) return;
    context.log.info(`${verdict.type.toLowerCase()} ${JSON.stringify(name)}: ${verdict.message}`);
  }

  const reconcile = withInventory(context, (known) => allOf((requests() ?? []).map((each) => answer(each, known))));
  const requests = watched<CertificateSigningRequest>(context, client, { path: REQUESTS }, reconcile);
  return reconcile;
}
