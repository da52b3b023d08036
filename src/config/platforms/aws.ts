import type { CloudTraits } from "./traits.ts";

export const aws: CloudTraits = {
  starter: { keys: ["region: us-east-2", "zones: [us-east-2a, us-east-2b, us-east-2c]"], os: "fedora-coreos" },
  subnets: "one a zone",
  takesAddresses: true,
  hasPrivateIpv6: true,
  tags: { pattern: /^[^=]+=/, rule: "letters, digits, :, _ and -" },
  unpublished: [],
  refuses: {},
  sharesNames: true,
  findByName: [],
  trustsIssuer: true,
  hasBucketRoles: true,
  zoneLabel: (_, zone) => zone,
};
