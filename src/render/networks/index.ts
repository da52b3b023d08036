import type { Network } from "../../config/cluster.ts";
import type { AddonsOf, BuiltinAddon } from "../addons/addon.ts";
import { calico } from "./calico.ts";
import { cilium } from "./cilium.ts";
import { flannel } from "./flannel.ts";

const PROVIDERS: Partial<Record<Network["provider"], BuiltinAddon>> = { flannel, calico, cilium };

export const podNetwork: AddonsOf = ({ network: { provider, patches } }) => {
  const addon = PROVIDERS[provider];
  return addon ? [{ ...addon, early: true, patches }] : [];
};
