import { sha256 } from "../../base/digest.ts";
import { POOL_LABEL } from "../../config/boot.ts";
import type { PoolEntry } from "../../config/cluster.ts";
import { parseTaint } from "../../kube/node-shape.ts";
import { roleLabel } from "../../render/node.ts";
import {
  base64,
  forEachInstance,
  groupsOf,
  type Image,
  type Instances,
  type Shape,
  type Text,
} from "../cloud/model.ts";
import { type Block, joined, type Stack } from "../cloud/stack.ts";
import type { TargetGroup } from "./balancers.ts";
import type { Profiles } from "./identity.ts";
import { type Site, tagsOf } from "./network.ts";

const PUBLISHED: Readonly<
  Record<Image["os"], (image: Image) => readonly [owner: string, field: string, pattern: string]>
> = {
  "fedora-coreos": ({ stream }) => ["125523088429", "description", `Fedora CoreOS ${stream} *`],
  flatcar: ({ stream }) => ["075585003325", "name", `Flatcar-${stream}-*`],
  debian: ({ architecture }) => ["136693071363", "name", `debian-13-${architecture}-*`],
  ubuntu: ({ architecture }) => [
    "099720109477",
    "name",
    `ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-${architecture}-server-*`,
  ],
};

/** An answer that may cross no router cannot reach a pod. */
const METADATA = { http_endpoint: "enabled", http_tokens: "required", http_put_response_hop_limit: 1 };

function volumeOf({ disk }: Shape): Block {
  return {
    volume_size: disk.sizeGiB,
    volume_type: disk.type,
    iops: disk.iops,
    encrypted: true,
    delete_on_termination: true,
  };
}

function marketOf({ spot }: Shape): Block | undefined {
  return spot ? { market_type: "spot" } : undefined;
}

export function declareInstances(site: Site, targetGroups: readonly TargetGroup[], profiles: Profiles): Instances {
  const { stack, model, firewall } = site;
  const { settings } = model;
  return forEachInstance(model, (instance) => {
    const { name, label, tier, zone, address, shape, isPublic } = instance;
    const tags = tagsOf(model, instance.instanceName);
    const made = stack.resource("aws_instance", label, {
      ami: imageOf(stack, shape.image).id,
      instance_type: shape.type,
      subnet_id: site.subnet(instance.subnet, zone),
      private_ip: address,
      associate_public_ip_address: isPublic,
      ipv6_address_count: settings.network.ipv6 ? 1 : undefined,
      vpc_security_group_ids: [firewall[tier].id],
      iam_instance_profile: profiles[tier],
      user_data_base64: base64(shape.userData),
      metadata_options: METADATA,
      root_block_device: { ...volumeOf(shape), tags },
      instance_market_options: marketOf(shape),
      tags,
      depends_on: site.routes,
      // A stopped instance reports no public address, and a stream moves on.
      lifecycle: { ignore_changes: ["ami", "user_data_base64", "associate_public_ip_address"] },
    });
    const joins = [
      ...targetGroups.filter((group) => group.tier === tier).map(({ port, arn }) => [String(port), arn] as const),
      ...instance.targetGroups.map((arn) => [sha256(arn).slice(0, 8), arn] as const),
    ];
    for (const [key, arn] of joins) {
      stack.resource("aws_lb_target_group_attachment", `target_${name}_${key}`, {
        target_group_arn: arn,
        target_id: made.id,
      });
    }
    return {
      id: made.id,
      providerID: joined(`aws:///${zone}/`, made.id),
      address: made.get("private_ip"),
      ipv6: made.get("ipv6_addresses[0]"),
      publicAddress: made.get("public_ip"),
    };
  });
}

/** By these the cluster autoscaler finds the group, and knows what a Node of it is like while it has none. */
function autoscalerTags(prefix: string, { name, max, labels, taints = [] }: PoolEntry): [string, string][] {
  if (max === undefined) return [];
  const all = Object.entries({ [roleLabel("worker")]: "", [POOL_LABEL]: name, ...labels });
  const tags = [
    ["enabled", "true"],
    [prefix, "owned"],
    ...all.map(([key, value]) => [`node-template/label/${key}`, value]),
    ...taints
      .map(parseTaint)
      .map(({ key, value = "", effect }) => [`node-template/taint/${key}`, `${value}:${effect}`]),
  ];
  return [...new Map(tags.map(([key, value = ""]) => [`k8s.io/cluster-autoscaler/${key}`, value]))];
}

export function declareGroups(site: Site, targetGroups: readonly TargetGroup[], puller?: Text): void {
  const { stack, model, firewall } = site;
  const { prefix, settings } = model;
  for (const group of groupsOf(model)) {
    const { label, shape, pool } = group;
    const name = `${prefix}-${group.name}`;
    const tags = tagsOf(model, name);
    const image = imageOf(stack, shape.image);
    const template = stack.resource("aws_launch_template", label, {
      name,
      image_id: image.id,
      instance_type: shape.type,
      iam_instance_profile: puller && { name: puller },
      user_data: base64(shape.userData),
      metadata_options: METADATA,
      block_device_mappings: [{ device_name: image.rootDevice, ebs: volumeOf(shape) }],
      network_interfaces: [
        {
          associate_public_ip_address: group.isPublic,
          ipv6_address_count: settings.network.ipv6 ? 1 : undefined,
          security_groups: [firewall.worker.id],
          delete_on_termination: true,
        },
      ],
      instance_market_options: marketOf(shape),
      tag_specifications: ["instance", "volume"].map((resource_type) => ({ resource_type, tags })),
      tags,
      lifecycle: { ignore_changes: ["image_id", "user_data"] },
    });
    stack.resource("aws_autoscaling_group", label, {
      name,
      min_size: pool.min ?? pool.count,
      max_size: pool.max ?? pool.count,
      desired_capacity: pool.count,
      vpc_zone_identifier: group.zones.map((zone) => site.subnet("pools", zone)),
      launch_template: { id: template.id, version: template.get("latest_version") },
      target_group_arns: [
        ...targetGroups.filter(({ tier }) => tier === "worker").map(({ arn }) => arn),
        ...group.targetGroups,
      ],
      // It would end instances that nobody has drained.
      suspended_processes: ["AZRebalance"],
      // Bootkeel waits for the Nodes.
      wait_for_capacity_timeout: "0",
      tag: [
        ...Object.entries(tags).map(([key, value]) => ({ key, value, propagate_at_launch: true })),
        ...autoscalerTags(prefix, pool).map(([key, value]) => ({ key, value, propagate_at_launch: false })),
      ],
      lifecycle: pool.max === undefined ? undefined : { ignore_changes: ["desired_capacity"] },
      depends_on: site.routes,
    });
  }
}

function imageOf(stack: Stack, image: Image): { readonly id: Text; readonly rootDevice: Text } {
  const [owner, field, pattern] = PUBLISHED[image.os](image);
  const found = image.id
    ? stack.data("aws_ami", `own_${image.id}`, {
        filter: [{ name: "image-id", values: [image.id] }],
        include_deprecated: true,
      })
    : stack.data("aws_ami", `${image.os}_${image.stream}_${image.architecture}`, {
        most_recent: true,
        owners: [owner],
        filter: [
          { name: field, values: [pattern] },
          { name: "architecture", values: [image.architecture === "amd64" ? "x86_64" : "arm64"] },
        ],
      });
  return { id: found.id, rootDevice: found.get("root_device_name") };
}
