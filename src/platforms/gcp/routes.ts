import { oneshotUnit } from "../cloud/units.ts";

const METADATA = "http://169.254.169.254/computeMetadata/v1/instance/attributes";

/** The instance's attribute that lists the balancers' addresses. */
export const BALANCERS_ATTRIBUTE = "bootkeel-balancers";

/** A balancer passes packets on with its own address in them. Other systems have Google's guest agent to take those. */
export function balancerRouteUnits(): Record<string, string> {
  const read = `curl -fsS --retry 20 --retry-all-errors -H Metadata-Flavor:Google ${METADATA}/${BALANCERS_ATTRIBUTE}`;
  const script = `addresses=$(${read}); for address in $addresses; do ip route replace local "$address" dev lo; done`;
  return { "bootkeel-balancer-routes.service": oneshotUnit("Take the balancers' packets", script, { online: true }) };
}
