import { type BuiltinCloud, CLUSTER_TAG } from "../cloud/model.ts";
import { expression } from "../cloud/stack.ts";
import { declareBalancers, declareRecords } from "./balancers.ts";
import { declareIdentities, declarePuller } from "./identity.ts";
import { declareGroups, declareInstances } from "./machines.ts";
import { declareFirewall, declareSite } from "./network.ts";
import { BALANCER_ROUTES_UNIT } from "./routes.ts";

export const gcp: BuiltinCloud = {
  provider: { name: "google", source: "hashicorp/google", version: "~> 7.33.0" },
  machineType: "google_compute_instance",
  userDataLimit: 262_144,
  metadataAddresses: ["169.254.169.254", "fd20:ce::254"],
  defaults: {
    types: { amd64: "e2-standard-2", arm64: "t2a-standard-2" },
    bastion: "e2-small",
    // Machine types of the fourth generation take no Persistent Disk.
    diskType: (machineType) => (/^[a-z]4/.test(machineType) ? "hyperdisk-balanced" : "pd-balanced"),
  },
  fixesIdentity: true,
  units: { "fedora-coreos": { "bootkeel-balancer-routes.service": BALANCER_ROUTES_UNIT } },
  providerArguments: ({ settings }) => ({ project: settings.project, region: settings.region }),

  declare(stack, model) {
    const network = declareSite(stack, model);
    const site = { ...network, puller: declarePuller(network) };
    declareFirewall(site);
    const { instances, backEnds } = declareInstances(site);
    declareBalancers(site, [...backEnds, ...declareGroups(site)]);
    declareRecords(site, instances);
    const facts = { tag: model.prefix, network: site.network, subnet: site.subnets.edge, ...declareIdentities(site) };
    return { instances, balancers: site.addresses, facts };
  },

  // Only the Cloud Asset API searches by label, and few projects have it turned on.
  tagged(stack, { prefix, settings }) {
    const rules = stack.data("google_compute_forwarding_rules", "tagged", { region: settings.region });
    const ours = `try(rule.labels["${CLUSTER_TAG}"], "") == "${prefix}" || strcontains(rule.network, "/${prefix}")`;
    return expression(`[for rule in ${rules.address}.rules : rule.self_link if ${ours}]`);
  },
};
