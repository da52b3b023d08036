import { sha256 } from "../../src/base/digest.ts";
import type { Json, JsonObject } from "../../src/base/json.ts";
import { AZURE_GROUP } from "./cloud.ts";

const NETWORK = `${AZURE_GROUP}/providers/Microsoft.Network`;

/** The provider checks the form of an identifier that it is handed. */
const AZURE_PATHS: Readonly<Record<string, string>> = {
  resource_group: `${AZURE_GROUP}-`,
  virtual_network: `${NETWORK}/virtualNetworks/`,
  subnet: `${NETWORK}/virtualNetworks/main/subnets/`,
  nat_gateway: `${NETWORK}/natGateways/`,
  public_ip: `${NETWORK}/publicIPAddresses/`,
  network_interface: `${NETWORK}/networkInterfaces/`,
  network_security_group: `${NETWORK}/networkSecurityGroups/`,
  application_security_group: `${NETWORK}/applicationSecurityGroups/`,
  lb: `${NETWORK}/loadBalancers/`,
  lb_probe: `${NETWORK}/loadBalancers/main/probes/`,
  lb_backend_address_pool: `${NETWORK}/loadBalancers/main/backendAddressPools/`,
  user_assigned_identity: `${AZURE_GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/`,
};

/** A value of the right form, and another for each resource, so that a crossed wire shows. */
function pretended(type: string, name: string, attribute: string): Json {
  const hex = sha256(`${type}.${name}`);
  const uuid = hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
  if (attribute === "id") {
    if (type.startsWith("azurerm_"))
      return `${AZURE_PATHS[type.slice("azurerm_".length)] ?? `${NETWORK}/other/`}${name}`;
    return { aws_launch_template: `lt-${hex.slice(0, 17)}`, aws_ami: `ami-${hex.slice(0, 17)}` }[type] ?? uuid;
  }
  if (attribute === "arn") return `arn:aws:iam::123456789012:${type}/${name}`;
  if (attribute === "member") return `serviceAccount:${name}@example.test`;
  if (type === "google_service_account" && attribute === "name")
    return `projects/my-project/serviceAccounts/${name}@my-project.iam.gserviceaccount.com`;
  if (attribute === "resources") {
    const id = `${AZURE_GROUP}/providers/Microsoft.ContainerRegistry/registries/example`;
    return [{ id, name, type, location: "eastus2", resource_group_name: "own", tags: {} }];
  }
  if (attribute === "latest_version") return 1;
  if (attribute === "ipv6_cidr_block") return "2001:db8:1:100::/56";
  if (attribute === "ipv6_addresses") return [`2001:db8::${hex.slice(0, 4)}`];
  if (name.endsWith("ipv6") && attribute === "ip_address") return `2001:db8::${hex.slice(0, 4)}`;
  if (/(^|_)(ip|address)(_private)?$/.test(attribute))
    return `198.18.${Number.parseInt(hex.slice(0, 2), 16)}.${Number.parseInt(hex.slice(2, 4), 16)}`;
  return attribute.endsWith("_id") && type.startsWith("azurerm_")
    ? uuid
    : `${attribute.replaceAll("_", "-")}-${hex.slice(0, 8)}`;
}

/** `tofu test` blocks that give a value to each attribute that a module's resources read from each other. */
export function overridesFor(module: string, main: JsonObject, text: string): string[] {
  return Object.entries(main).flatMap(([kind, types]) =>
    Object.entries(types as Record<string, Record<string, JsonObject>>).flatMap(([type, named]) =>
      Object.entries(named).flatMap(([name, body]) => {
        const address = `${kind === "data" ? "data." : ""}${type}.${name}`;
        const read = [...text.matchAll(new RegExp(`[{(]${address.replaceAll(".", "\\.")}\\.(\\w+)`, "g"))].map(
          (match) => String(match[1]),
        );
        const values = read.filter((key) => !(key in body)).map((key) => [key, pretended(type, name, key)]);
        const block = `override_${kind} {\n target = module.${module}.${address}\n values = ${JSON.stringify(Object.fromEntries(values))}\n}`;
        return values.length > 0 ? [block] : [];
      }),
    ),
  );
}
