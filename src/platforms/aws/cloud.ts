import type { BuiltinCloud } from "../cloud/model.ts";
import { expression } from "../cloud/stack.ts";
import { declareBalancers, declareRecords } from "./balancers.ts";
import { declareRules } from "./firewall.ts";
import { declareProfiles, declareRoles } from "./identity.ts";
import { declareGroups, declareInstances } from "./machines.ts";
import { clusterTag, declareSite } from "./network.ts";

export const aws: BuiltinCloud = {
  provider: { name: "aws", source: "hashicorp/aws", version: "~> 6.46.0" },
  machineType: "aws_instance",
  userDataLimit: 16_384,
  metadataAddresses: ["169.254.169.254", "fd00:ec2::254"],
  defaults: { types: { amd64: "t3.medium", arm64: "t4g.medium" }, bastion: "t3.small", diskType: () => "gp3" },
  providerArguments: ({ settings }) => ({ region: settings.region }),

  declare(stack, model) {
    const site = declareSite(stack, model);
    declareRules(site);
    const { balancer, targetGroups } = declareBalancers(site);
    const profiles = declareProfiles(site);
    const instances = declareInstances(site, targetGroups, profiles);
    declareGroups(site, targetGroups, profiles.worker);
    declareRecords(site, balancer, instances);
    const subnet = site.subnet("edge", String(model.settings.zones[0]));
    return {
      instances,
      balancers: Object.fromEntries(model.balancers.map(({ name }) => [name, balancer.get("dns_name")])),
      facts: { tag: model.prefix, network: site.network, subnet, ...declareRoles(site) },
    };
  },

  tagged(stack, model) {
    const key = clusterTag(model);
    const all = stack.data("aws_resourcegroupstaggingapi_resources", "tagged", { tag_filter: [{ key }] });
    const live = stack.data("aws_instances", "tagged", {
      filter: [{ name: "tag-key", values: [key] }],
      instance_state_names: ["pending", "running", "stopping", "stopped"],
    });
    // The tagging API goes on listing an instance for a while after its end.
    const arns = `${all.address}.resource_tag_mapping_list[*].resource_arn`;
    return expression(`concat([for arn in ${arns} : arn if !strcontains(arn, ":instance/")], ${live.address}.ids)`);
  },
};
