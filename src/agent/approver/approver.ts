import { allOf } from "../../base/promises.ts";
import { hasStatus, type KubeClient } from "../../kube/client.ts";
import type { CertificateSigningRequest } from "../../kube/types.ts";
import { watchList } from "../../kube/watch.ts";
import type { Inventory } from "../../render/inventory.ts";
import type { InventoryListener } from "../inventory.ts";
import { type RoleContext, reconciler } from "../reconciler.ts";
import { judge } from "./verdict.ts";

export const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/** Approves or denies kubelets' certificate requests. Every controller runs one, and the first to answer wins. */
export function startApprover(context: RoleContext, client: KubeClient): InventoryListener {
  let inventory: Inventory | undefined;
  let requests: readonly CertificateSigningRequest[] = [];

  async function answer(request: CertificateSigningRequest): Promise<void> {
    const verdict = inventory && judge(request, inventory);
    if (!verdict) return;
    const { name } = request.metadata;
    const conditions = [{ ...verdict, status: "True", reason: "BootkeelInventory" }];
    try {
      // The body carries the resourceVersion, so the verdict applies only to the very object that was judged.
      await client.request("PUT", `${REQUESTS}/${encodeURIComponent(name)}/approval`, {
        body: {
          ...request,
          apiVersion: "certificates.k8s.io/v1",
          kind: "CertificateSigningRequest",
          status: { conditions },
        },
      });
      context.log.info(`${verdict.type.toLowerCase()} ${JSON.stringify(name)}: ${verdict.message}`);
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
    }
  }

  const reconcile = reconciler(context, () => allOf(requests.map(answer)));
  const onRequests = (items: readonly CertificateSigningRequest[]): void => {
    requests = items;
    reconcile();
  };
  void watchList(client, REQUESTS, onRequests, context.signal, context.log.failure);
  return (latest) => {
    inventory = latest;
    reconcile();
  };
}
