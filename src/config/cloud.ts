import { CLOUD_TRAITS, type CloudType, isCloudType, type ProvisionedType } from "./platforms/index.ts";
import type { WrittenCluster } from "./schema/file.ts";

type Written = Required<WrittenCluster["platform"]>;

/** The settings of all clouds. The schema gives each only the keys that it knows. */
export type CloudSettings = Written["aws"] &
  Partial<Written["azure"] & Written["gcp"] & Written["digitalocean"]> & {
    /** Never in the file: what the cloud's own components must know of the infrastructure, once it exists. */
    readonly made?: Readonly<Record<string, string>>;
  };

/** DigitalOcean has no zones. */
export type WrittenCloud = Omit<CloudSettings, "zones"> & { readonly zones?: readonly string[] };

/** The user's own OpenTofu module, which makes the machines in place of one of Bootkeel's clouds. */
export type ModuleSettings = Written["tofu"];

export type CloudSections = Readonly<Record<CloudType, WrittenCloud>> & { readonly tofu: ModuleSettings };

export type CloudWithType = CloudSettings & { readonly type: ProvisionedType } & Partial<
    Pick<ModuleSettings, "module" | "variables">
  >;

/** Undefined on any other platform. */
export function cloudOf({
  platform,
}: {
  platform: Partial<CloudSections> & { type: string };
}): CloudWithType | undefined {
  const { type, tofu } = platform;
  if (tofu) return asCloud(tofu);
  return isCloudType(type) ? platform[type] && { zones: [platform[type].region], ...platform[type], type } : undefined;
}

/** A module is a cloud with no region and no components, on a network of the user's own. */
function asCloud({ module, variables, allow, program, backend, network, zones = [""] }: ModuleSettings): CloudWithType {
  const absent = { region: "", private: false, tags: {}, controllerManager: false, diskDriver: false };
  const tofu = { program, backend, provider: {} };
  return {
    ...absent,
    module,
    variables,
    allow,
    type: "tofu",
    zones,
    ingress: true,
    network: { ...network, ipv6: false, id: "own" },
    tofu,
  };
}

export function findsByName(cloud: CloudWithType): boolean {
  return CLOUD_TRAITS[cloud.type].findByName.some((component) => cloud[component]);
}

export function instanceName(cloud: ProvisionedType, cluster: string, machine: string): string {
  const shared = CLOUD_TRAITS[cloud].sharesNames && !machine.startsWith(`${cluster}-`);
  return (shared ? `${cluster}-${machine}` : machine).replaceAll(".", "-");
}

/** A private DNS zone, in which `boot` has every controller's address. */
export function privateZone(cluster: string): string {
  return `${cluster}.bootkeel.internal`;
}

/** The service accounts in kube-system that the cloud trusts, by the key that turns each on. */
export const CLOUD_ACCOUNTS = {
  controllerManager: "cloud-controller-manager",
  diskDriver: "disk-driver",
  autoscaler: "cluster-autoscaler",
} as const;
export type CloudComponent = keyof typeof CLOUD_ACCOUNTS;

export function componentsOf(cloud: Pick<CloudSettings, CloudComponent>): CloudComponent[] {
  return (Object.keys(CLOUD_ACCOUNTS) as CloudComponent[]).filter((component) => cloud[component]);
}
