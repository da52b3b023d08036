import { CLOUD_ACCOUNTS, type CloudComponent, type CloudSettings, instanceName } from "../../config/cloud.ts";
import type { SubnetUse } from "../../config/cloud-subnets.ts";
import type { PoolEntry } from "../../config/cluster.ts";
import { IGNITION_SYSTEMS } from "../../config/first-boot.ts";
import type { Os } from "../../config/os.ts";
import type { ProvisionedType } from "../../config/platforms/index.ts";
import type { Role } from "../../config/scalars.ts";
import type { Block, Expression, Stack } from "./stack.ts";

/** Machines that share their firewall rules. */
export type Tier = Role | "bastion";

export type Source =
  | { readonly kind: "tiers"; readonly tiers: readonly Tier[] }
  | { readonly kind: "ranges"; readonly ranges: readonly string[] }
  /** Whoever that balancer admits, and its health checks. */
  | { readonly kind: "balancer"; readonly balancer: Balancer["name"] };

/** Traffic that is let in. Everything else is refused. */
export interface Rule {
  /** Unique in the cluster, in lower-case letters, digits and hyphens. */
  readonly name: string;
  readonly to: Tier;
  readonly protocol: "tcp" | "udp" | "icmp";
  /** Absent for ICMP. */
  readonly ports?: readonly [first: number, last: number];
  readonly from: Source;
}

export interface Balancer {
  readonly name: "api" | "ingress";
  readonly ports: readonly number[];
  readonly targets: Role;
  readonly clients: readonly string[];
  /** Its record's name within `dns.zone`. */
  readonly record: string;
}

export interface Image {
  readonly os: Os["name"];
  readonly stream: string;
  readonly architecture: Os["architecture"];
  /** The user's own, in place of a look-up. */
  readonly id?: string;
}

/** What an instance is made from. None of it can change in one that exists. */
export interface Shape {
  readonly type: string;
  readonly image: Image;
  readonly spot: boolean;
  readonly disk: { readonly sizeGiB: number; readonly type: string; readonly iops?: number };
  readonly userData: string;
  /** It has the identity for `pullFrom`. Set only where the cloud `fixesIdentity`. */
  readonly pulls?: true;
}

/** A machine that has a name. */
export interface Instance {
  readonly name: string;
  readonly tier: Tier;
  readonly zone: string;
  /** Left to the cloud when absent. */
  readonly address?: string;
  readonly shape: Shape;
  readonly targetGroups: readonly string[];
  /** What of its user data the file asked for. */
  readonly firstBoot?: {
    /** Digests of the keys, without that of whoever made it. */
    readonly keys: readonly string[];
    readonly hasIdentity: boolean;
    readonly updates?: string;
  };
}

/** What tells one group of a pool from the next. */
export type GroupIdentity = {
  readonly pool: string;
  /** The end of its name. */
  readonly generation: string;
  /** A digest of what its instances take in, but for `keys`. */
  readonly intake?: string;
  /** Digests of the file's keys that any of its instances may have been given. */
  readonly keys?: readonly string[];
  readonly zones: readonly string[];
};

/** One generation of a pool whose instances join by themselves. A changed pool is a new group. */
export interface Group extends Omit<GroupIdentity, "pool"> {
  readonly pool: PoolEntry;
  readonly shape: Shape;
  readonly targetGroups: readonly string[];
}

/** All that a cluster needs of a cloud, in no cloud's terms. It is plain data, and holds no secret but pools' tokens. */
export interface Model {
  readonly cloud: ProvisionedType;
  readonly cluster: string;
  /** Starts the names of what is made, and is the value of the cluster's tag. */
  readonly prefix: string;
  readonly settings: Omit<CloudSettings, "tofu" | "tokens" | "made">;
  /** The issuer of the service-account tokens that the cloud is to trust. */
  readonly issuer?: string;
  /** Where control-plane nodes put backups with a role. */
  readonly backups?: { readonly bucket: string; readonly prefix: string };
  /** Some clouds insist on one, whatever the user data says. */
  readonly authorizedKey: string;
  /** Some pool's instances join by themselves, and so need a name for the controllers. */
  readonly joinsByItself: boolean;
  readonly tiers: readonly Tier[];
  readonly rules: readonly Rule[];
  readonly balancers: readonly Balancer[];
  readonly instances: readonly Instance[];
  readonly groups: readonly Group[];
  /** The zones of machines that were deleted to be made anew. Their volumes are there. */
  readonly formerZones?: Readonly<Record<string, string>>;
}

/** What only the cloud knows of an instance. */
export type InstanceOutputs<T> = {
  readonly id: T;
  readonly providerID: T;
  readonly address: T;
  readonly ipv6?: T;
  readonly publicAddress?: T;
};

export type Outputs<T = string> = {
  readonly instances: Readonly<Record<string, InstanceOutputs<T>>>;
  /** Each balancer's name or address. */
  readonly balancers: Readonly<Partial<Record<Balancer["name"], T>>>;
  /** For the cloud's controller manager and disk driver. */
  readonly facts: Readonly<Record<string, T>>;
};

export type Text = string | Expression;
export type Instances = Outputs<Text>["instances"];

/** What differs between clouds. */
export interface Cloud {
  readonly provider?: { readonly name: string; readonly source: string; readonly version: string };
  /** In place of a provider: the user's module, which brings its own. */
  readonly module?: { readonly folder: string; inputs(model: Model): Block };
  /** The type of the resource that is a named machine. Only OpenTofu's state knows a module's. */
  readonly machineType?: string;
  /** The kinds of key that `authorizedKey` may be, where not all will do. */
  readonly keyTypes?: readonly string[];
  /** An instance that runs can neither gain nor lose an identity. */
  readonly fixesIdentity?: true;
  /** In bytes. */
  readonly userDataLimit: number;
  /** Where an instance reads its user data. */
  readonly metadataAddresses: readonly string[];
  readonly defaults: {
    readonly types: Readonly<Record<Image["architecture"], string>>;
    readonly bastion: string;
    diskType(machineType: string): string;
  };
  /** More systemd units for Ignition to write, by system and name. */
  readonly units?: Readonly<Partial<Record<Image["os"], Readonly<Record<string, string>>>>>;
  /** The resource that holds volumes, which `destroy` leaves unless asked. */
  readonly volumeHolder?: { readonly address: string; id(model: Model): Text };
  /** A resource that the cloud may refuse for good to delete, with these words. */
  readonly undeletable?: { readonly address: string; readonly complaint: RegExp; describe(model: Model): string };
  providerArguments?(model: Pick<Model, "settings">, run: { readonly deleteVolumes: boolean }): Block;
  declare(stack: Stack, model: Model): Outputs<Text>;
  /** A list of whatever has the cluster's tag. */
  tagged?(stack: Stack, model: Model): Expression;
}

/** One that Bootkeel's own configuration makes. */
export type BuiltinCloud = Cloud & Required<Pick<Cloud, "provider" | "machineType" | "providerArguments" | "tagged">>;

export const BASTION = "bootkeel-bastion";
/** What the configuration calls the user's module. */
export const MODULE = "cluster";
export const CLUSTER_TAG = "bootkeel-cluster";

/** The name of the resources whose loss is the machine's loss, and of no others. */
export function machineResource(name: string): string {
  return `machine_${name}`;
}

export function groupName({ pool, generation }: Group): string {
  return `${pool.name}-${generation}`;
}

export function groupIdentity({ pool, generation, intake, keys, zones }: Group): GroupIdentity {
  return { pool: pool.name, generation, intake, keys, zones };
}

/** The name of a group's resources, and of no others. */
export function groupResource(group: Group): string {
  return `pool_${groupName(group)}`;
}

/** What every cloud must know to declare a machine or a group. */
export interface Declared {
  /** Of the resources that go with it. */
  readonly label: string;
  readonly tier: Tier;
  readonly shape: Shape;
  readonly subnet: SubnetUse;
  readonly isPublic: boolean;
}

export type DeclaredInstance = Instance & Declared & { readonly instanceName: string };
export type DeclaredGroup = Group & Declared & { readonly name: string };

/** Of the addresses that `declare` gives, it keeps those that the machine has. */
export function forEachInstance(
  { cloud, cluster, settings, instances }: Model,
  declare: (instance: DeclaredInstance) => InstanceOutputs<Text>,
): Instances {
  return byKey(instances, (instance) => {
    const { name, tier } = instance;
    const [subnet, isPublic] =
      tier === "bastion" ? (["edge", true] as const) : (["machines", !settings.private] as const);
    const names = { label: machineResource(name), instanceName: instanceName(cloud, cluster, name) };
    const { ipv6, publicAddress, ...made } = declare({ ...instance, ...names, subnet, isPublic });
    return [name, { ...made, ...(settings.network.ipv6 && { ipv6 }), ...(isPublic && { publicAddress }) }];
  });
}

export function groupsOf({ groups, settings }: Model): DeclaredGroup[] {
  const place = { tier: "worker", subnet: "pools", isPublic: !settings.private } as const;
  return groups.map((group) => ({ ...group, ...place, label: groupResource(group), name: groupName(group) }));
}

export function portsText(ports: Rule["ports"]): string | undefined {
  return ports && [...new Set(ports)].join("-");
}

export function byKey<Item, Key extends string, T>(
  items: readonly Item[],
  entry: (item: Item, index: number) => readonly [Key, T],
): Record<Key, T> {
  return Object.fromEntries(items.map(entry)) as Record<Key, T>;
}

export function controllerAddresses({ instances }: Model, made: Instances): Text[] {
  return instances.filter(({ tier }) => tier === "control-plane").flatMap(({ name }) => made[name]?.address ?? []);
}

/** Who a component's service-account tokens say that it is. */
export function subjectOf(component: CloudComponent): string {
  return `system:serviceaccount:kube-system:${CLOUD_ACCOUNTS[component]}`;
}

export function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}

export function labelsOf({ prefix, settings }: Model): Record<string, string> {
  return { ...settings.tags, [CLUSTER_TAG]: prefix };
}

export function takesIgnition({ os }: Image): boolean {
  return IGNITION_SYSTEMS.some((name) => name === os);
}
