import type { Node } from "../../../kube/types.ts";
import { canonicalAddress, familyOf } from "../../../net/address.ts";

/** The first of each family, primary first, as Kubernetes itself chooses them. */
export function addressesOf({ status }: Node): string[] {
  const all = (status?.addresses ?? []).flatMap(({ type, address }) =>
    type === "InternalIP" ? (canonicalAddress(address) ?? []) : [],
  );
  return all.filter((address, index) => all.findIndex((each) => familyOf(each) === familyOf(address)) === index);
}

export function podRangesOf({ spec }: Node): readonly string[] {
  return spec?.podCIDRs ?? (spec?.podCIDR ? [spec.podCIDR] : []);
}

/** `1.34.3` for `v1.34.3+vendor`. */
export function plainVersion(text: string | undefined): string {
  return /^v?(\d+\.\d+\.\d+)/.exec(text ?? "")?.[1] ?? "";
}
