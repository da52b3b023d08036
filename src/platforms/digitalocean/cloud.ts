import {
  type BuiltinCloud,
  byKey,
  CLUSTER_TAG,
  forEachInstance,
  type Image,
  type Model,
  portsText,
  type Source,
  type Text,
  type Tier,
} from "../cloud/model.ts";
import { type Block, expression, joined, type Resource, type Stack } from "../cloud/stack.ts";

const EVERYWHERE = ["0.0.0.0/0", "::/0"];

type Balancers = Readonly<Record<"api" | "ingress", Resource>>;
type Tags = Readonly<Record<Tier, Text>>;

function clusterTag({ prefix }: Model): string {
  return `${CLUSTER_TAG}:${prefix}`;
}

export const digitalocean: BuiltinCloud = {
  provider: { name: "digitalocean", source: "digitalocean/digitalocean", version: "~> 2.99.1" },
  machineType: "digitalocean_droplet",
  userDataLimit: 65_536,
  metadataAddresses: ["169.254.169.254"],
  defaults: { types: { amd64: "s-2vcpu-4gb", arm64: "" }, bastion: "s-1vcpu-2gb", diskType: () => "" },
  undeletable: {
    address: "digitalocean_vpc.main",
    complaint: /delete default VPC/i,
    describe: ({ prefix }) =>
      `the VPC ${prefix}, which is free, and as the region's first is its default. Give it to the next cluster as network.id`,
  },
  providerArguments: () => ({}),

  declare(stack, model) {
    const { prefix, settings } = model;
    const { region, network, dns } = settings;
    const vpc =
      network.id ?? stack.resource("digitalocean_vpc", "main", { name: prefix, region, ip_range: network.cidr }).id;
    const tags = byKey(model.tiers, (tier) => [
      tier,
      stack.resource("digitalocean_tag", tier, { name: `${prefix}-${tier}` }).id,
    ]);
    const balancers = declareBalancers(stack, model, vpc, tags);
    const firewalls = declareFirewalls(stack, model, tags, balancers);
    const keys = settings.sshKeys ?? [
      stack
        .resource("digitalocean_ssh_key", "main", { name: prefix, public_key: model.authorizedKey })
        .get("fingerprint"),
    ];
    const instances = forEachInstance(model, ({ label, instanceName, tier, shape }) => {
      const made = stack.resource("digitalocean_droplet", label, {
        name: instanceName,
        region,
        size: shape.type,
        image: shape.image.id ?? IMAGES[shape.image.os],
        vpc_uuid: vpc,
        ipv6: network.ipv6,
        user_data: shape.userData,
        ssh_keys: keys,
        // Droplets make these tags, and so `destroy` leaves them on the volumes that it keeps.
        tags: [tags[tier], clusterTag(model), ...Object.entries(settings.tags).map((tag) => tag.join(":"))],
        // A droplet is open to the internet until a firewall has its tag.
        depends_on: firewalls,
        lifecycle: { ignore_changes: ["image", "user_data", "ssh_keys", "volume_ids"] },
      });
      return {
        id: made.id,
        providerID: joined("digitalocean://", made.id),
        address: made.get("ipv4_address_private"),
        publicAddress: made.get("ipv4_address"),
      };
    });
    const addresses = byKey(model.balancers, ({ name }) => [name, balancers[name].get("ip")]);
    for (const { name, record } of dns ? model.balancers : []) {
      stack.resource("digitalocean_record", name, {
        domain: dns?.zone,
        type: "A",
        name: record,
        ttl: 300,
        value: addresses[name],
      });
    }
    return { instances, balancers: addresses, facts: { tag: clusterTag(model), network: vpc } };
  },

  tagged(stack, model) {
    const filter = [{ key: "name", values: [clusterTag(model)] }];
    const { address } = stack.data("digitalocean_tags", "tagged", { filter });
    const kinds = ["droplets", "volumes", "volume_snapshots"].map((kind) => `${kind} = tag.${kind}_count`).join(", ");
    const counts = `[for kind, n in {${kinds}} : format("%d %s with the tag %s", n, kind, tag.name) if n > 0]`;
    return expression(`flatten([for tag in ${address}.tags : ${counts}])`);
  },
};

/** DigitalOcean publishes neither Fedora CoreOS nor Flatcar, so the cluster file's checks ask for an image. */
const IMAGES: Partial<Record<Image["os"], string>> = { debian: "debian-13-x64", ubuntu: "ubuntu-24-04-x64" };

/** A firewall with no rule would refuse nobody. */
function balancerFirewall(clients: readonly string[]): Block | undefined {
  if (clients.length === 0) return { deny: ["cidr:0.0.0.0/0"] };
  return clients.includes("0.0.0.0/0") ? undefined : { allow: clients.map((range) => `cidr:${range}`) };
}

function declareBalancers(stack: Stack, model: Model, vpc: Text, tags: Tags): Balancers {
  const { prefix, settings } = model;
  return byKey(model.balancers, ({ name, ports, targets, clients }) => [
    name,
    stack.resource("digitalocean_loadbalancer", name, {
      name: `${prefix}-${name}`,
      region: settings.region,
      type: "REGIONAL",
      network: settings.private ? "INTERNAL" : "EXTERNAL",
      vpc_uuid: vpc,
      droplet_tag: tags[targets],
      forwarding_rule: ports.map((port) => ({
        entry_protocol: "tcp",
        entry_port: port,
        target_protocol: "tcp",
        target_port: port,
      })),
      healthcheck: { protocol: "tcp", port: ports.at(-1) },
      firewall: balancerFirewall(clients),
    }),
  ]);
}

function declareFirewalls(stack: Stack, model: Model, tags: Tags, balancers: Balancers): string[] {
  const sourceOf = (from: Source): Block => {
    if (from.kind === "tiers") return { source_tags: from.tiers.map((tier) => tags[tier]) };
    return from.kind === "ranges"
      ? { source_addresses: from.ranges }
      : { source_load_balancer_uids: [balancers[from.balancer].id] };
  };
  return model.tiers.map(
    (tier) =>
      stack.resource("digitalocean_firewall", tier, {
        name: `${model.prefix}-${tier}`,
        tags: [tags[tier]],
        inbound_rule: model.rules
          .filter(({ to }) => to === tier)
          .map(({ protocol, ports, from }) => ({ protocol, port_range: portsText(ports), ...sourceOf(from) })),
        outbound_rule: [
          ...["tcp", "udp"].map((protocol) => ({ protocol, port_range: "1-65535", destination_addresses: EVERYWHERE })),
          { protocol: "icmp", destination_addresses: EVERYWHERE },
        ],
      }).address,
  );
}
