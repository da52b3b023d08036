import { type BuiltinCloud, CLUSTER_TAG } from "../cloud/model.ts";
import { expression } from "../cloud/stack.ts";
import { declareBalancers, declareRecords } from "./balancers.ts";
import { declareRules } from "./firewall.ts";
import { declareIdentities, declarePuller, VOLUME_GROUP, volumeGroupId } from "./identity.ts";
import { declareGroups, declareInstances } from "./machines.ts";
import { declareSite } from "./network.ts";

export const azure: BuiltinCloud = {
  provider: { name: "azurerm", source: "hashicorp/azurerm", version: "~> 4.74.0" },
  machineType: "azurerm_linux_virtual_machine",
  keyTypes: ["ssh-ed25519", "ssh-rsa"],
  userDataLimit: 65_535,
  metadataAddresses: ["169.254.169.254", "168.63.129.16"],
  defaults: {
    types: { amd64: "Standard_D2s_v5", arm64: "Standard_D2ps_v5" },
    bastion: "Standard_D2s_v5",
    diskType: () => "Premium_LRS",
  },
  volumeHolder: { address: `azurerm_resource_group.${VOLUME_GROUP}`, id: volumeGroupId },
  providerArguments: ({ settings }, { deleteVolumes }) => ({
    subscription_id: settings.subscription,
    features: {
      resource_group: { prevent_deletion_if_contains_resources: !deleteVolumes },
      // The provider would restart instances that nobody has drained.
      virtual_machine_scale_set: { roll_instances_when_required: false, reimage_on_manual_upgrade: false },
    },
  }),

  declare(stack, model) {
    const network = declareSite(stack, model);
    const puller = declarePuller(network);
    const site = { ...network, puller };
    declareRules(site);
    const listeners = declareBalancers(site);
    const instances = declareInstances(site, listeners);
    declareGroups(site, listeners);
    declareRecords(site, listeners, instances);
    const ipv4 = listeners.filter(({ family }) => family === 4);
    return {
      instances,
      balancers: Object.fromEntries(ipv4.map(({ balancer, address }) => [balancer.name, address])),
      facts: {
        tag: model.prefix,
        ...declareIdentities(site),
        ...(puller && { puller: puller.get("client_id") }),
      },
    };
  },

  // The provider refuses to search by tag alone. These are the kinds that the cluster's components make.
  tagged(stack, { prefix }) {
    const found = ["Compute/disks", "Network/loadBalancers", "Network/publicIPAddresses"].map((kind) =>
      stack.data("azurerm_resources", kind, { type: `Microsoft.${kind}`, required_tags: { [CLUSTER_TAG]: prefix } }),
    );
    return expression(`concat(${found.map(({ address }) => `${address}.resources[*].id`).join(", ")})`);
  },
};
