import type { Json } from "../../../base/json.ts";
import { itemsOf } from "../../../config/settings/policy.ts";
import { type Family, familyOf } from "../../../net/address.ts";
import { cidrContains, cidrsOverlap, parseCidr, tryParseCidr } from "../../../net/cidr.ts";
import { addressesOf } from "../kubeadm/nodes.ts";
import { flagOf, staticPodOf } from "../kubeadm/static-pods.ts";
import type { MachineSurvey, Survey } from "../survey/types.ts";
import { essential, type Findings } from "./findings.ts";

const USUAL_PREFIX = { 4: 24, 6: 64 } as const;
const SPARE_RANGES = { 4: ["10.244.0.0/16", "172.31.0.0/16", "198.18.0.0/16"], 6: ["fd00:10:244::/56"] } as const;

export function oneOrTwo(items: readonly string[]): Json {
  return items.length === 1 ? String(items[0]) : items;
}

export function rangesIn(text: string | undefined): string[] {
  return itemsOf(text ?? "").flatMap((item) => tryParseCidr(item)?.text ?? []);
}

export function serviceRanges(controller: MachineSurvey): string[] {
  return rangesIn(flagOf(staticPodOf(controller, "apiServer"), "service-cluster-ip-range") ?? "10.0.0.0/24");
}

/** The pod ranges that the cluster itself knows of. A pod network with its own allocator needs none. */
export function knownPodRanges(controller: MachineSurvey, proxyRanges: readonly string[]): readonly string[] {
  const flagged = rangesIn(flagOf(staticPodOf(controller, "controllerManager"), "cluster-cidr"));
  return flagged.length > 0 ? flagged : proxyRanges;
}

export function* networkSettings(controller: MachineSurvey, survey: Survey, proxyRanges: readonly string[]): Findings {
  const [services, known] = [serviceRanges(controller), knownPodRanges(controller, proxyRanges)];
  yield essential("network.provider", "none", "The pod network that runs now stays, and stays yours to update.");
  yield known.length > 0
    ? essential("network.podCIDR", oneOrTwo(known))
    : essential(
        "network.podCIDR",
        oneOrTwo(services.map((range) => likelyPodRange(familyOf(range), services, survey))),
        "kubeadm was given none. Before the first apply, make this the range that your pod network uses.",
      );
  yield essential("network.serviceCIDR", oneOrTwo(services));
  const manager = staticPodOf(controller, "controllerManager");
  for (const family of known.map(familyOf)) {
    const size = flagOf(manager, `node-cidr-mask-size-ipv${family}`) ?? flagOf(manager, "node-cidr-mask-size");
    if (size && Number(size) !== USUAL_PREFIX[family]) yield essential(`network.nodePrefix.ipv${family}`, Number(size));
  }
}

/** The range of the usual size that holds the running pods, or a wider one. Failing that, one that nothing uses. */
function likelyPodRange(family: Family, services: readonly string[], { nodes, podAddresses }: Survey): string {
  const pods = podAddresses.filter((address) => familyOf(address) === family);
  const machines = nodes.flatMap(({ node }) => addressesOf(node));
  const prefixes = Array.from({ length: 9 }, (_, wider) => USUAL_PREFIX[family] - 8 - wider);
  const around = (pods[0] ? prefixes.map((prefix) => parseCidr(`${pods[0]}/${prefix}`).text) : []).filter((range) =>
    pods.every((address) => cidrContains(range, address)),
  );
  const isFree = (range: string): boolean =>
    !services.some((other) => cidrsOverlap(range, other)) && !machines.some((address) => cidrContains(range, address));
  return [...around, ...SPARE_RANGES[family]].find(isFree) ?? SPARE_RANGES[family][0];
}
