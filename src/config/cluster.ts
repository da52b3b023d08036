import { type Family, familyOf } from "../net/address.ts";
import { nthAddress } from "../net/cidr.ts";
import type { CloudSections } from "./cloud.ts";
import type { PlatformType } from "./platforms/index.ts";
import type { Filled, OneOrTwo } from "./scalars.ts";
import type { WrittenCluster } from "./schema/file.ts";

// These types come from schema/, which describes each key. Only its types may be imported here: the agent has no zod.

export { CA_NAMES, type CaName, isCaName } from "./scalars.ts";

/** The cluster file with defaults filled in and spellings made canonical: what `validate --json` prints. */
export interface Cluster extends Omit<WrittenCluster, "platform" | "backup"> {
  readonly kubernetes: Filled<WrittenCluster["kubernetes"], "source">;
  readonly platform: PlatformSettings;
  readonly network: Network;
  readonly backup?: BackupSchedule | false;
}

type WrittenPlatforms = Required<WrittenCluster["platform"]>;

interface PlatformSections extends CloudSections {
  readonly sandbox: SandboxSettings;
  readonly ssh: SshSettings;
  readonly docker: DockerSettings;
  readonly metal: MetalSettings;
  readonly qemu: QemuSettings;
}

/** It has the section of its own type, and no other. */
export type PlatformSettings = Partial<PlatformSections> &
  { [Type in PlatformType]: { readonly type: Type } & Pick<PlatformSections, Type> }[PlatformType];

export type SandboxSettings = Filled<WrittenPlatforms["sandbox"], "subnets">;
export type SshSettings = WrittenPlatforms["ssh"];
export type SshHop = Pick<SshSettings, "host" | "user" | "port" | "identityFile">;
/** With `hostNode`, `subnets` is empty. */
export type DockerSettings = Filled<WrittenPlatforms["docker"], "subnets">;
export type PublishedPort = DockerSettings["ports"][number];
export type MetalSettings = WrittenPlatforms["metal"];
export type QemuSettings = WrittenPlatforms["qemu"];

export type Network = Filled<WrittenCluster["network"], "podCIDR" | "serviceCIDR">;
export type Security = Cluster["security"];
export type OidcIssuer = Exclude<Security["oidc"], readonly unknown[] | undefined>;
export type BackupSchedule = NonNullable<WrittenCluster["backup"]>;
export type BootSettings = NonNullable<Cluster["boot"]>;
export type Channel = NonNullable<NonNullable<Cluster["operator"]>["channel"]>;

export type ComponentKey = keyof Cluster["components"];
export type ComponentSettings = Cluster["components"]["etcd"];
export type Flags = ComponentSettings["flags"];

/** Every key is optional so that `validate --json` shows each setting where the user wrote it. */
export type MachineSettings = Cluster["machineDefaults"];
export type PoolEntry = Cluster["pools"][number];

export type AddonSettings = Required<Cluster["addons"]>;
/** An addon of the user's own. */
export type Addon = AddonSettings["custom"][string];
/** What every addon takes, Bootkeel's own and the user's. */
export type AddonOptions = Pick<Addon, "patches" | "wait" | "prune">;
export type Chart = NonNullable<Addon["chart"]>;

export function listOf(value: OneOrTwo | undefined): readonly string[] {
  return typeof value === "string" ? [value] : (value ?? []);
}

/** Primary first. */
export function podFamilies({ podCIDR }: Network): Family[] {
  return listOf(podCIDR).map(familyOf);
}

/** The address of the `kube-dns` Service. */
export function dnsAddress({ network }: Cluster): string {
  return nthAddress(listOf(network.serviceCIDR)[0] ?? "", 10);
}

export function bucketOf({ backup }: Cluster): BackupSchedule["s3"] {
  return backup ? backup.s3 : undefined;
}
