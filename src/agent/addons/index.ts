import { readFile } from "node:fs/promises";
import { Secret } from "../../base/secret.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { AddonRoles } from "../../render/addons/agent-roles.ts";
import type { AgentIdentity } from "../../render/agent-config.ts";
import type { RoleContext } from "../reconciler.ts";
import { startShield } from "./load-balancer/shield.ts";

export async function startAddonRoles(
  { volumes, serving, ingress, loadBalancer }: AddonRoles,
  role: (name: string) => RoleContext,
  clientFor: (identity: AgentIdentity) => Promise<KubeClient>,
): Promise<void> {
  if (volumes) (await import("./volumes.ts")).startVolumes(role("volumes"), await clientFor(volumes.identity), volumes);
  if (ingress) (await import("./ingress/ingress.ts")).startIngress(role("ingress"), await clientFor(ingress.identity));
  startShield(role("load-balancer"));
  if (loadBalancer) {
    const { startLoadBalancer } = await import("./load-balancer/load-balancer.ts");
    startLoadBalancer(role("load-balancer"), await clientFor(loadBalancer.identity), loadBalancer);
  }
  if (!serving) return;
  const [cert, key] = [await readFile(serving.signer.cert, "utf8"), await readFile(serving.signer.key, "utf8")];
  const settings = { ...serving, signer: { cert, key: Secret.of(key) } };
  (await import("./serving.ts")).startServing(role("serving"), await clientFor(serving.identity), settings);
}
