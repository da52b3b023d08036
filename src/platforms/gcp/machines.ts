import {
  type Declared,
  forEachInstance,
  groupsOf,
  type Image,
  type Instances,
  labelsOf,
  type Text,
  type Tier,
  takesIgnition,
} from "../cloud/model.ts";
import type { Block } from "../cloud/stack.ts";
import type { BackEnd } from "./balancers.ts";
import { networkTag, type Site } from "./network.ts";

function imageOf({ stack }: Site, { id, os, stream, architecture }: Image): Text {
  if (id) return id;
  const arm = architecture === "arm64" ? "-arm64" : "";
  const [project, family] = {
    "fedora-coreos": ["fedora-coreos-cloud", `fedora-coreos-${stream}${arm}`],
    flatcar: ["kinvolk-public", `flatcar-${stream}`],
    debian: ["debian-cloud", `debian-13${arm}`],
    ubuntu: ["ubuntu-os-cloud", `ubuntu-2404-lts-${architecture}`],
  }[os];
  return stack.data("google_compute_image", String(family), { project, family }).get("self_link");
}

/** What instances and templates both take. With no service account, the metadata service has no token to give. */
function machineArguments(site: Site, { tier, shape, subnet, isPublic }: Declared, address?: string): Block {
  const { model } = site;
  const { network, private: closed } = model.settings;
  // A group takes only STOP, and makes the instance anew. Any other would stay stopped, with its disk billed.
  const onPreemption = subnet === "pools" ? "STOP" : "DELETE";
  return {
    machine_type: shape.type,
    tags: [networkTag(model, tier)],
    labels: labelsOf(model),
    network_interface: [
      {
        subnetwork: site.subnets[subnet],
        network_ip: address,
        access_config: isPublic ? [{}] : undefined,
        stack_type: network.ipv6 ? "IPV4_IPV6" : undefined,
        ipv6_access_config: network.ipv6 && !closed ? [{ network_tier: "PREMIUM" }] : undefined,
      },
    ],
    metadata: {
      // Debian's images here have no cloud-init.
      [takesIgnition(shape.image) ? "user-data" : "startup-script"]: shape.userData,
      "block-project-ssh-keys": "true",
      "enable-oslogin": "false",
    },
    service_account: shape.pulls && {
      email: site.puller?.get("email"),
      scopes: ["https://www.googleapis.com/auth/devstorage.read_only"],
    },
    scheduling: shape.spot
      ? {
          provisioning_model: "SPOT",
          preemptible: true,
          automatic_restart: false,
          instance_termination_action: onPreemption,
        }
      : undefined,
    depends_on: site.routes,
  };
}

/** It can change only in an instance that is stopped. */
const ON_PREEMPTION = "scheduling[0].instance_termination_action";

export function declareInstances(site: Site): { instances: Instances; backEnds: BackEnd[] } {
  const { stack, model } = site;
  const { project, private: closed } = model.settings;
  const members = new Map<string, { tier: Tier; zone: string; links: Text[] }>();
  const instances = forEachInstance(model, (instance) => {
    const { instanceName: name, label, tier, zone, address, shape } = instance;
    const { sizeGiB: size, type, iops } = shape.disk;
    const made = stack.resource("google_compute_instance", label, {
      name,
      zone,
      boot_disk: {
        initialize_params: {
          image: imageOf(site, shape.image),
          size,
          type,
          provisioned_iops: iops,
          labels: labelsOf(model),
        },
      },
      ...machineArguments(site, instance, address),
      // A stream moves on, and the disk driver attaches disks.
      lifecycle: {
        ignore_changes: [
          "boot_disk[0].initialize_params[0].image",
          "attached_disk",
          ...(shape.spot ? [ON_PREEMPTION] : []),
        ],
      },
    });
    if (model.balancers.some(({ targets }) => targets === tier)) {
      const links = members.get(`${tier}-${zone}`)?.links ?? [];
      members.set(`${tier}-${zone}`, { tier, zone, links: [...links, made.get("self_link")] });
    }
    const card = (attribute: string): Text => made.get(`network_interface[0].${attribute}`);
    return {
      id: made.get("instance_id"),
      providerID: `gce://${project}/${zone}/${name}`,
      address: card("network_ip"),
      ipv6: card(closed ? "ipv6_address" : "ipv6_access_config[0].external_ipv6"),
      publicAddress: card("access_config[0].nat_ip"),
    };
  });
  const backEnds = [...members].map(([key, { tier, zone, links }]) => {
    const body = { name: `${model.prefix}-${key}`, zone, instances: links, lifecycle: OUTLIVES_ITS_USE };
    return { tier, group: stack.resource("google_compute_instance_group", key, body).get("self_link") };
  });
  return { instances, backEnds };
}

/** So that a balancer lets go of a group before that is deleted. */
const OUTLIVES_ITS_USE = { create_before_destroy: true };

export function declareGroups(site: Site): BackEnd[] {
  const { stack, model } = site;
  return groupsOf(model).map((group) => {
    const { label, shape } = group;
    const name = `${model.prefix}-${group.name}`;
    const { sizeGiB, type, iops } = shape.disk;
    const template = stack.resource("google_compute_region_instance_template", label, {
      name_prefix: `${model.prefix}-${group.generation}-`,
      disk: [
        {
          boot: true,
          source_image: imageOf(site, shape.image),
          disk_size_gb: sizeGiB,
          disk_type: type,
          provisioned_iops: iops,
        },
      ],
      ...machineArguments(site, group),
      lifecycle: { ...OUTLIVES_ITS_USE, ignore_changes: ["disk[0].source_image", "metadata"] },
    });
    const manager = stack.resource("google_compute_region_instance_group_manager", label, {
      name,
      base_instance_name: name,
      target_size: group.pool.count,
      distribution_policy_zones: group.zones,
      target_pools: group.targetGroups,
      version: [{ instance_template: template.get("self_link") }],
      // Google Cloud is to end no instance that nobody has drained.
      update_policy: {
        type: "OPPORTUNISTIC",
        minimal_action: "REPLACE",
        instance_redistribution_type: "NONE",
        max_unavailable_fixed: group.zones.length,
      },
      lifecycle: { ...OUTLIVES_ITS_USE, ignore_changes: group.pool.max === undefined ? undefined : ["target_size"] },
    });
    return { tier: "worker", group: manager.get("instance_group") };
  });
}
