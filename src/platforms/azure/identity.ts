import { CLOUD_ACCOUNTS, type CloudComponent, componentsOf } from "../../config/cloud.ts";
import { byKey, type Model, subjectOf, type Text } from "../cloud/model.ts";
import { expression, joined, type Resource } from "../cloud/stack.ts";
import type { Site } from "./network.ts";

export const VOLUME_GROUP = "volumes";

export function volumeGroupId({ prefix }: Model): Text {
  const subscription = expression("data.azurerm_client_config.current.subscription_id");
  return joined("/subscriptions/", subscription, `/resourceGroups/${prefix}-volumes`);
}

function actions(provider: string, names: string): string[] {
  return names.split(/\s+/).map((name) => `Microsoft.${provider}/${name}`);
}

/** To follow an operation that takes long. */
const POLLING = [
  ...actions("Compute", "locations/operations/read"),
  ...actions("Resources", "subscriptions/resourceGroups/read"),
];

const ACTIONS: { readonly [Component in CloudComponent]?: readonly string[] } = {
  controllerManager: [
    ...POLLING,
    ...actions("Network", "locations/operations/read locations/operationResults/read"),
    ...actions("Compute", "virtualMachines/read"),
    ...actions(
      "Network",
      `loadBalancers/* publicIPAddresses/* networkSecurityGroups/read networkSecurityGroups/write
      applicationSecurityGroups/joinNetworkSecurityRule/action networkInterfaces/read privateLinkServices/read
      virtualNetworks/read virtualNetworks/joinLoadBalancer/action virtualNetworks/subnets/read virtualNetworks/subnets/join/action`,
    ),
  ],
  diskDriver: [
    ...POLLING,
    ...actions("Compute", "locations/DiskOperations/read"),
    ...actions("Compute", "disks/read disks/write disks/delete virtualMachines/read virtualMachines/write"),
    ...actions("Network", "networkInterfaces/join/action"),
  ],
};

/** A managed identity for each component, which only its service account can use. */
export function declareIdentities(site: Site): Record<string, Text> {
  const { stack, model, group, placed } = site;
  const { issuer, prefix, settings } = model;
  if (!issuer) return {};
  const client = stack.data("azurerm_client_config", "current", {});
  const volumes = settings.diskDriver
    ? stack.resource("azurerm_resource_group", VOLUME_GROUP, {
        name: `${prefix}-volumes`,
        location: placed.location,
        tags: placed.tags,
      })
    : undefined;
  const clients = byKey(componentsOf(settings), (component) => {
    const name = `${prefix}-${CLOUD_ACCOUNTS[component]}`;
    const identity = stack.resource("azurerm_user_assigned_identity", component, { name, ...placed });
    stack.resource("azurerm_federated_identity_credential", component, {
      name: "cluster",
      user_assigned_identity_id: identity.id,
      issuer,
      subject: subjectOf(component),
      audience: ["api://AzureADTokenExchange"],
    });
    const further = component === "diskDriver" ? volumes?.id : settings.network.id;
    const scopes = further ? [group.id, further] : [group.id];
    const permissions = [{ actions: ACTIONS[component] }];
    const role = stack.resource("azurerm_role_definition", component, {
      name,
      scope: group.id,
      assignable_scopes: scopes,
      permissions,
    });
    for (const [index, scope] of scopes.entries()) {
      stack.resource("azurerm_role_assignment", `${component}_${index}`, {
        scope,
        role_definition_id: role.get("role_definition_resource_id"),
        principal_id: identity.get("principal_id"),
        principal_type: "ServicePrincipal",
      });
    }
    return [component, identity.get("client_id")];
  });
  return {
    ...clients,
    tenant: client.get("tenant_id"),
    subscription: client.get("subscription_id"),
    group: group.get("name"),
    ...(volumes && { volumeGroup: volumes.get("name") }),
    subnet: site.subnets.edge,
    securityGroup: site.securityGroup.get("name"),
  };
}

/** The machines' identity, which may pull from the registries in `pullFrom` and do nothing else. Without that they have none. */
export function declarePuller({ stack, model: { prefix, settings }, placed }: Site): Resource | undefined {
  if (!settings.pullFrom?.length) return undefined;
  const puller = stack.resource("azurerm_user_assigned_identity", "puller", { name: `${prefix}-puller`, ...placed });
  // A registry's name has no hyphen. Its login server may add one, and a hash.
  for (const name of new Set(settings.pullFrom.map((server) => server.replace(/[-.].*/, "")))) {
    const error_message = `The subscription has no registry ${name}. Check platform.azure.pullFrom.`;
    const found = stack.data("azurerm_resources", `registry_${name}`, {
      name,
      type: "Microsoft.ContainerRegistry/registries",
      lifecycle: { postcondition: { condition: expression("length(self.resources) > 0"), error_message } },
    });
    stack.resource("azurerm_role_assignment", `puller_${name}`, {
      scope: found.get("resources[0].id"),
      role_definition_name: "AcrPull",
      principal_id: puller.get("principal_id"),
      principal_type: "ServicePrincipal",
    });
  }
  return puller;
}
