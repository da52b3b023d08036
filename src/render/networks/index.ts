import type { Cluster, Network } from "../../config/cluster.ts";
import type { BuiltinAddon } from "../addons/addon.ts";
import { calico } from "./calico.ts";
import { cilium } from "./cilium.ts";
import { flannel } from "./flannel.ts";

const PROVIDERS: Partial<Record<Network["provider"], BuiltinAddon>> = { flannel, calico, cilium };

export function podNetwork({ network: { provider, patches } }: Cluster): BuiltinAddon[] {
  const addon = PROVIDERS[provider];
  return addon ? [{ ...addon, early: true, patches }] : [];
}
