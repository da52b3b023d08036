import type { CloudType } from "../../src/config/platforms/index.ts";
import { GENERATION } from "./cloud.ts";

/** What a variant of `cloudFile` is meant to be. */
export interface Traits {
  readonly private?: boolean;
  readonly own?: boolean;
  readonly spot?: boolean;
  readonly arm?: boolean;
  readonly dns?: boolean;
  readonly components?: boolean;
  readonly pulls?: boolean;
  readonly groups?: boolean;
}

const POOL = `pool_prod-pool-${GENERATION}`;
const [C1, C2] = ["machine_prod-c1", "machine_prod-c2"];

const when = (condition: boolean | undefined, ...checks: string[]): string[] => (condition ? checks : []);
/** A set or list that holds just this. */
const only = (collection: string, value: string): string => `one(${collection}) == ${value}`;

/** Conditions in OpenTofu's language, where `@type.name` is a resource once it is made and `$out` is the output. */
export const WIRING: Readonly<Record<CloudType, (traits: Traits) => string[]>> = {
  aws: (traits) => [
    only(`@aws_instance.${C1}.vpc_security_group_ids`, "@aws_security_group.control-plane.id"),
    only("@aws_instance.machine_prod-w1.vpc_security_group_ids", "@aws_security_group.worker.id"),
    `@aws_instance.${C2}.subnet_id == ${traits.own ? '"subnet-b"' : "@aws_subnet.machines_us-east-2b.id"}`,
    `@aws_instance.${C1}.associate_public_ip_address == ${!traits.private}`,
    `@aws_instance.${C1}.root_block_device[0].encrypted`,
    `@aws_instance.${C1}.metadata_options[0].http_put_response_hop_limit == 1`,
    `@aws_lb.main.internal == ${Boolean(traits.private)}`,
    "@aws_lb_listener.api_6443.default_action[0].target_group_arn == @aws_lb_target_group.api_6443.arn",
    `@aws_lb_target_group_attachment.target_prod-c2_6443.target_id == @aws_instance.${C2}.id`,
    "@aws_lb_target_group_attachment.target_prod-w1_443.target_group_arn == @aws_lb_target_group.ingress_443.arn",
    "$out.balancers.api == @aws_lb.main.dns_name",
    ...when(
      traits.groups,
      `@aws_autoscaling_group.${POOL}.launch_template[0].id == @aws_launch_template.${POOL}.id`,
      `contains(@aws_autoscaling_group.${POOL}.target_group_arns, @aws_lb_target_group.ingress_80.arn)`,
      `!contains(@aws_autoscaling_group.${POOL}.target_group_arns, @aws_lb_target_group.api_6443.arn)`,
      only(`@aws_launch_template.${POOL}.network_interfaces[0].security_groups`, "@aws_security_group.worker.id"),
      `length(@aws_launch_template.${POOL}.instance_market_options) == ${traits.spot ? 1 : 0}`,
      `@aws_launch_template.${POOL}.instance_type == "${traits.arm ? "t4g" : "t3"}.medium"`,
      `contains(@aws_route53_record.boot.records, @aws_instance.${C2}.private_ip)`,
    ),
    ...when(
      traits.private,
      "$out.instances.bootkeel-bastion.publicAddress == @aws_instance.machine_bootkeel-bastion.public_ip",
    ),
    ...when(
      traits.private && !traits.own,
      "@aws_route.private_us-east-2b_ipv4.nat_gateway_id == @aws_nat_gateway.nat_us-east-2b.id",
      "@aws_route_table_association.pools_us-east-2b.route_table_id == @aws_route_table.private_us-east-2b.id",
    ),
    ...when(
      traits.pulls,
      `@aws_instance.${C1}.iam_instance_profile == @aws_iam_instance_profile.puller.id`,
      "@aws_instance.machine_bootkeel-bastion.iam_instance_profile != @aws_iam_instance_profile.puller.id",
      `@aws_launch_template.${POOL}.iam_instance_profile[0].name == @aws_iam_instance_profile.puller.id`,
      "@aws_iam_instance_profile.puller.role == @aws_iam_role_policy.puller.role",
    ),
    ...when(traits.dns, "@aws_route53_record.api_A.alias[0].name == @aws_lb.main.dns_name"),
    ...when(
      traits.components,
      "jsondecode(@aws_iam_role.diskDriver.assume_role_policy).Statement[0].Principal.Federated == @aws_iam_openid_connect_provider.cluster.arn",
      "$out.facts.diskDriver == @aws_iam_role.diskDriver.arn",
      "$out.facts.controllerManager != $out.facts.diskDriver",
    ),
  ],

  azure: (traits) => [
    ...when(
      traits.pulls,
      ...[`machine.${C1}`, `machine_scale_set.${POOL}`].map((machine) =>
        only(`@azurerm_linux_virtual_${machine}.identity[0].identity_ids`, "@azurerm_user_assigned_identity.puller.id"),
      ),
      "length(@azurerm_linux_virtual_machine.machine_bootkeel-bastion.identity) == 0",
      "@azurerm_role_assignment.puller_example.principal_id == @azurerm_user_assigned_identity.puller.principal_id",
      'endswith(@azurerm_role_assignment.puller_example.scope, "/registries/example")',
      "$out.facts.puller == @azurerm_user_assigned_identity.puller.client_id",
    ),
    only(`@azurerm_linux_virtual_machine.${C2}.network_interface_ids`, `@azurerm_network_interface.${C2}.id`),
    `@azurerm_linux_virtual_machine.${C2}.zone == "2"`,
    `@azurerm_network_interface.${C1}.ip_configuration[0].subnet_id ${traits.own ? '!= ""' : "== @azurerm_subnet.machines.id"}`,
    "@azurerm_network_interface_security_group_association.card_prod-c1.network_security_group_id == @azurerm_network_security_group.main.id",
    "@azurerm_network_interface_application_security_group_association.card_prod-w1.application_security_group_id == @azurerm_application_security_group.worker.id",
    "@azurerm_network_interface_backend_address_pool_association.card_prod-c1_api-ipv4.backend_address_pool_id == @azurerm_lb_backend_address_pool.api-ipv4.id",
    only("@azurerm_lb_rule.api-ipv4-6443.backend_address_pool_ids", "@azurerm_lb_backend_address_pool.api-ipv4.id"),
    "@azurerm_lb_rule.api-ipv4-6443.probe_id == @azurerm_lb_probe.tcp-6443.id",
    `$out.balancers.api == ${traits.private ? "@azurerm_lb.main.frontend_ip_configuration[0].private_ip_address" : "@azurerm_public_ip.balancer_ipv4.ip_address"}`,
    `can($out.instances.prod-c1.publicAddress) == ${!traits.private}`,
    ...when(
      !traits.own,
      "@azurerm_subnet_nat_gateway_association.pools.nat_gateway_id == @azurerm_nat_gateway.main.id",
    ),
    ...when(
      traits.groups,
      only(
        `@azurerm_linux_virtual_machine_scale_set.${POOL}.network_interface[0].ip_configuration[0].load_balancer_backend_address_pool_ids`,
        "@azurerm_lb_backend_address_pool.ingress-ipv4.id",
      ),
      `(@azurerm_linux_virtual_machine_scale_set.${POOL}.priority == "Spot") == ${Boolean(traits.spot)}`,
      `@azurerm_linux_virtual_machine_scale_set.${POOL}.sku == "Standard_D2${traits.arm ? "p" : ""}s_v5"`,
      `contains(@azurerm_private_dns_a_record.boot.records, @azurerm_network_interface.${C2}.ip_configuration[0].private_ip_address)`,
    ),
    ...when(traits.dns, only("@azurerm_dns_a_record.api.records", "$out.balancers.api")),
    ...when(
      traits.components,
      "@azurerm_federated_identity_credential.diskDriver.user_assigned_identity_id == @azurerm_user_assigned_identity.diskDriver.id",
      "@azurerm_role_assignment.diskDriver_1.scope == @azurerm_resource_group.volumes.id",
      "@azurerm_role_assignment.controllerManager_0.principal_id == @azurerm_user_assigned_identity.controllerManager.principal_id",
    ),
  ],

  gcp: (traits) => [
    only(`@google_compute_instance.${C1}.tags`, '"prod-abc123-control-plane"'),
    `length(@google_compute_instance.${C1}.service_account) == ${traits.pulls ? 1 : 0}`,
    `length(@google_compute_instance.${C1}.network_interface[0].access_config) == ${traits.private ? 0 : 1}`,
    `@google_compute_instance.${C1}.network_interface[0].subnetwork ${traits.own ? '!= ""' : "== @google_compute_subnetwork.machines.self_link"}`,
    only(
      "@google_compute_instance_group.control-plane-us-central1-b.instances",
      `@google_compute_instance.${C2}.self_link`,
    ),
    "contains(@google_compute_region_backend_service.api.backend[*].group, @google_compute_instance_group.control-plane-us-central1-b.self_link)",
    "length(@google_compute_region_backend_service.api.backend) == 2",
    "@google_compute_forwarding_rule.api.backend_service == @google_compute_region_backend_service.api.id",
    `@google_compute_forwarding_rule.api.load_balancing_scheme == "${traits.private ? "INTERNAL" : "EXTERNAL"}"`,
    "@google_compute_forwarding_rule.api.ip_address == $out.balancers.api",
    ...when(
      traits.private && !traits.own,
      "@google_compute_router_nat.main.router == @google_compute_router.main.name",
    ),
    ...when(
      traits.groups,
      `@google_compute_region_instance_group_manager.${POOL}.version[0].instance_template == @google_compute_region_instance_template.${POOL}.self_link`,
      `contains(@google_compute_region_backend_service.ingress.backend[*].group, @google_compute_region_instance_group_manager.${POOL}.instance_group)`,
      `try(@google_compute_region_instance_template.${POOL}.scheduling[0].preemptible, false) == ${Boolean(traits.spot)}`,
      `@google_compute_region_instance_template.${POOL}.machine_type == "${traits.arm ? "t2a" : "e2"}-standard-2"`,
      `contains(@google_dns_record_set.boot.rrdatas, @google_compute_instance.${C2}.network_interface[0].network_ip)`,
    ),
    ...when(
      traits.pulls,
      `@google_compute_instance.${C1}.service_account[0].email == @google_service_account.puller.email`,
      `@google_compute_region_instance_template.${POOL}.service_account[0].email == @google_service_account.puller.email`,
      "length(@google_compute_instance.machine_bootkeel-bastion.service_account) == 0",
    ),
    ...when(traits.dns, only("@google_dns_record_set.api.rrdatas", "@google_compute_address.api.address")),
    ...when(
      traits.components,
      "@google_project_iam_member.diskDriver.role == @google_project_iam_custom_role.diskDriver.name",
      'endswith(@google_project_iam_member.diskDriver.member, "/subject/system:serviceaccount:kube-system:disk-driver")',
    ),
  ],

  digitalocean: (traits) => [
    `contains(@digitalocean_droplet.${C1}.tags, @digitalocean_tag.control-plane.id)`,
    `!contains(@digitalocean_droplet.machine_prod-pool-2.tags, @digitalocean_tag.control-plane.id)`,
    only("@digitalocean_firewall.worker.tags", "@digitalocean_tag.worker.id"),
    "@digitalocean_loadbalancer.api.droplet_tag == @digitalocean_tag.control-plane.id",
    "@digitalocean_loadbalancer.ingress.droplet_tag == @digitalocean_tag.worker.id",
    `@digitalocean_droplet.${C1}.vpc_uuid == ${traits.own ? "@digitalocean_loadbalancer.api.vpc_uuid" : "@digitalocean_vpc.main.id"}`,
    `$out.instances.prod-c2.address == @digitalocean_droplet.${C2}.ipv4_address_private`,
    `can($out.instances.prod-c1.publicAddress) == ${!traits.private}`,
    ...when(traits.dns, "@digitalocean_record.api.value == @digitalocean_loadbalancer.api.ip"),
  ],
};
