import { sha256 } from "../../base/digest.ts";
import { LOGIN_USER } from "../../config/os.ts";
import { base64, type Declared, forEachInstance, groupsOf, type Image, type Instances } from "../cloud/model.ts";
import { type Block, joined } from "../cloud/stack.ts";
import type { Listener } from "./balancers.ts";
import { publicAddress, type Site } from "./network.ts";

const FIRST_BOOT = ["custom_data", "admin_ssh_key"];

/** What machines and scale sets both take. Azure encrypts every managed disk. */
function machineArguments({ model, placed, puller }: Site, { tier, shape }: Declared): Block {
  return {
    ...placed,
    ...imageArguments(shape.image),
    os_disk: { caching: "ReadOnly", storage_account_type: shape.disk.type, disk_size_gb: shape.disk.sizeGiB },
    // Unlike `user_data`, the metadata service does not hand this out.
    custom_data: base64(shape.userData),
    admin_username: LOGIN_USER,
    admin_ssh_key: [{ username: LOGIN_USER, public_key: model.authorizedKey }],
    boot_diagnostics: {},
    identity: puller && tier !== "bastion" ? { type: "UserAssigned", identity_ids: [puller.id] } : undefined,
    ...(shape.spot && { priority: "Spot", eviction_policy: "Delete" }),
    lifecycle: { ignore_changes: FIRST_BOOT },
  };
}

export function declareInstances(site: Site, listeners: readonly Listener[]): Instances {
  const { stack, model, families } = site;
  return forEachInstance(model, (instance) => {
    const { name, instanceName: own, label, tier, zone, address, shape, targetGroups } = instance;
    const open = instance.isPublic ? families.map((family) => publicAddress(site, `vm-${own}`, family)) : [];
    const card = stack.resource("azurerm_network_interface", label, {
      name: own,
      ...site.placed,
      ip_configuration: families.map((family, index) => ({
        name: `ipv${family}`,
        primary: family === 4,
        subnet_id: site.subnets[instance.subnet],
        private_ip_address_version: `IPv${family}`,
        private_ip_address_allocation: address && family === 4 ? "Static" : "Dynamic",
        private_ip_address: family === 4 ? address : undefined,
        public_ip_address_id: open[index]?.id,
      })),
    });
    const associate = (what: string, key: string, body: Block): string =>
      stack.resource(`azurerm_network_interface_${what}_association`, `card_${key}`, {
        network_interface_id: card.id,
        ...body,
      }).address;
    const guarded = [
      associate("security_group", name, { network_security_group_id: site.securityGroup.id }),
      associate("application_security_group", name, { application_security_group_id: site.tiers[tier].id }),
    ];
    const pools = [
      ...listeners.filter(({ balancer }) => balancer.targets === tier),
      ...targetGroups.map((pool) => ({ key: sha256(pool).slice(0, 8), family: 4, pool })),
    ];
    for (const { key, family, pool } of pools) {
      associate("backend_address_pool", `${name}_${key}`, {
        ip_configuration_name: `ipv${family}`,
        backend_address_pool_id: pool,
      });
    }
    const made = stack.resource("azurerm_linux_virtual_machine", label, {
      name: own,
      size: shape.type,
      zone,
      network_interface_ids: [card.id],
      ...machineArguments(site, instance),
      depends_on: [...guarded, ...site.routes],
    });
    return {
      id: made.get("virtual_machine_id"),
      providerID: joined("azure://", made.id),
      address: card.get("ip_configuration[0].private_ip_address"),
      ipv6: card.get("ip_configuration[1].private_ip_address"),
      publicAddress: open[0]?.get("ip_address"),
    };
  });
}

export function declareGroups(site: Site, listeners: readonly Listener[]): void {
  const toWorkers = listeners.filter(({ balancer }) => balancer.targets === "worker");
  for (const group of groupsOf(site.model)) {
    const { min, max } = group.pool;
    site.stack.resource("azurerm_linux_virtual_machine_scale_set", group.label, {
      name: group.name,
      sku: group.shape.type,
      instances: group.pool.count,
      zones: group.zones,
      upgrade_mode: "Manual",
      // Spare instances would join before Azure deleted them.
      overprovision: false,
      single_placement_group: false,
      network_interface: [
        {
          name: "main",
          primary: true,
          network_security_group_id: site.securityGroup.id,
          ip_configuration: site.families.map((family) => ({
            name: `ipv${family}`,
            version: `IPv${family}`,
            primary: family === 4,
            subnet_id: site.subnets.pools,
            application_security_group_ids: [site.tiers.worker.id],
            load_balancer_backend_address_pool_ids: [
              ...toWorkers.filter((each) => each.family === family).map(({ pool }) => pool),
              ...(family === 4 ? group.targetGroups : []),
            ],
          })),
        },
      ],
      ...(group.shape.spot && { spot_restore: { enabled: true } }),
      ...machineArguments(site, group),
      ...(max !== undefined && {
        // By these the cluster autoscaler finds the scale set.
        tags: { ...site.placed.tags, "cluster-autoscaler-name": site.model.prefix, min: `${min}`, max: `${max}` },
        lifecycle: { ignore_changes: [...FIRST_BOOT, "instances"] },
      }),
      depends_on: site.routes,
    });
  }
}

function published(publisher: string, offer: string, sku: string): Block {
  return { source_image_reference: { publisher, offer, sku, version: "latest" } };
}

/** Fedora CoreOS is in no marketplace, so the cluster file's checks ask for an image of the user's own. */
const MARKETPLACE: Partial<Record<Image["os"], (arm: boolean, stream: string) => Block>> = {
  debian: (arm) => published("Debian", "debian-13", arm ? "13-arm64" : "13-gen2"),
  ubuntu: (arm) => published("Canonical", "ubuntu-24_04-lts", arm ? "server-arm64" : "server"),
  flatcar(arm, stream) {
    if (arm) return published("kinvolk", "flatcar-container-linux-corevm", stream);
    const plan = { publisher: "kinvolk", product: "flatcar-container-linux-free", name: `${stream}-gen2` };
    return { ...published(plan.publisher, plan.product, plan.name), plan };
  },
};

function imageArguments({ id, os, stream, architecture }: Image): Block {
  return id ? { source_image_id: id } : { ...MARKETPLACE[os]?.(architecture === "arm64", stream) };
}
