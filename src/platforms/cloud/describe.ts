import { sha256 } from "../../base/digest.ts";
import { BadInput } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import type { FirstBootContext } from "../../boot/ignition/first-boot.ts";
import { type CloudWithType, componentsOf } from "../../config/cloud.ts";
import type { MachineSettings, PoolEntry } from "../../config/cluster.ts";
import { bucketOf } from "../../config/cluster.ts";
import { poolSettings } from "../../config/expand.ts";
import { osOf } from "../../config/os.ts";
import { CLOUD_TRAITS, EXAMPLE_RANGE } from "../../config/platforms/index.ts";
import { trafficOf } from "./firewall.ts";
import { keyDigests, keyLinesIn } from "./first-boot.ts";
import { BASTION, type Cloud, type Group, type GroupIdentity, type Instance, type Model, type Shape } from "./model.ts";
import type { Placed } from "./placement.ts";
import { authorizedKeysFor, groupUserData, machineUserData, type Subject } from "./user-data.ts";

const DISK_GIB = 40;

/** A cluster file on one cloud. */
export interface Setting extends FirstBootContext {
  readonly cloud: Cloud;
  readonly settings: CloudWithType;
  readonly prefix: string;
}

/** Short enough for a balancer's name on AWS, and unique, so that a cluster of the same name shares nothing. */
export function prefixOf(name: string, clusterId: string): string {
  return `${name.slice(0, 14).replace(/-+$/, "")}-${sha256(clusterId).slice(0, 6)}`;
}

/** The machines would be made and billed, and nobody could reach them. */
export function refuseExampleRange({ settings: { type, allow }, loaded }: Setting): void {
  const key = (["ssh", "api"] as const).find((each) => `${allow[each]}` === EXAMPLE_RANGE);
  if (!key) return;
  throw new BadInput("cloud.example-range", `allow.${key} still has the example's address, which is nobody's`, {
    where: loaded.locate(["platform", type, "allow", key]),
    fix: `Put this computer's public address in the place of ${EXAMPLE_RANGE}.`,
  });
}

export function hardwareOf({ defaults }: Cloud, settings: MachineSettings): Omit<Shape, "userData"> {
  const { name: os, stream, architecture } = osOf(settings);
  const { type = defaults.types[architecture], image: id, spot = false, disk } = settings.instance ?? {};
  return {
    type,
    image: { os, stream, architecture, ...(id && { id }) },
    spot,
    disk: { sizeGiB: DISK_GIB, type: defaults.diskType(type), ...disk },
  };
}

function pullsOf({ cloud, settings }: Setting): Pick<Shape, "pulls"> {
  return cloud.fixesIdentity && settings.pullFrom?.length ? { pulls: true } : {};
}

async function makingOf(setting: Setting, machine: Subject): Promise<Pick<Instance, "shape" | "firstBoot">> {
  const { settings } = machine;
  const hardware = hardwareOf(setting.cloud, settings);
  const userDataOf = (subject: Subject): Promise<string> =>
    machineUserData(setting.cloud, setting, subject, hardware.image);
  const keys = keyDigests(keyLinesIn(await userDataOf(withoutIdentity(machine))));
  return {
    shape: { ...hardware, ...(machine.name !== BASTION && pullsOf(setting)), userData: await userDataOf(machine) },
    firstBoot: { keys, hasIdentity: settings.ssh?.identityFile !== undefined, updates: settings.os?.updates },
  };
}

function withoutIdentity(machine: Subject): Subject {
  return { ...machine, settings: { ...machine.settings, ssh: undefined } };
}

/** The instance that the file now asks for. */
export async function instanceOf(setting: Setting, { machine, zone }: Placed): Promise<Instance> {
  const { name, role, address, settings } = machine;
  const pinned = setting.loaded.cluster.machines.some((entry) => entry.name === name && entry.address);
  const chosen = CLOUD_TRAITS[setting.settings.type].takesAddresses && (pinned || !setting.settings.network.id);
  return {
    name,
    tier: role,
    zone: settings.instance?.zone ?? zone,
    ...(chosen && { address }),
    ...(await makingOf(setting, machine)),
    targetGroups: settings.instance?.targetGroups ?? [],
  };
}

/** It runs the first controller's system, and takes the same keys. */
async function bastionOf(setting: Setting, like: Subject): Promise<Instance> {
  const { os, ssh, instance } = like.settings;
  const type = osOf(like.settings).architecture === "amd64" ? setting.cloud.defaults.bastion : undefined;
  // It has no Node, and so nobody would ever let it reboot.
  const settings = { os: { ...os, updates: os?.updates ?? "off" }, ssh, instance: { type, image: instance?.image } };
  const making = await makingOf(setting, { name: BASTION, role: "worker", settings });
  return { name: BASTION, tier: "bastion", zone: String(setting.settings.zones[0]), ...making, targetGroups: [] };
}

/** The key that the cloud has, while the file admits it. Otherwise one that is the same for every colleague, if any. */
async function cloudKeyOf(setting: Setting, controller: Subject, present = ""): Promise<string> {
  const { keyTypes } = setting.cloud;
  const listed = await authorizedKeysFor(setting, withoutIdentity(controller));
  const all = [...listed, ...(await authorizedKeysFor(setting, controller))];
  const usable = all.filter((key) => keyTypes?.some((type) => key.startsWith(`${type} `)) ?? true);
  if (all.length > 0 && usable.length === 0) {
    throw new BadInput("cloud.no-ssh-key", `${setting.settings.type} needs a key of type ${keyTypes?.join(" or ")}`, {
      where: setting.loaded.locate(["machineDefaults"]),
      fix: "Add one to machineDefaults.os.authorizedKeys. The other keys work beside it.",
    });
  }
  const isAdmitted = keyDigests([present]).some((key) => keyDigests(all).includes(key));
  return isAdmitted ? present : (usable[0] ?? "");
}

/** `controller` lends its keys to the bastion, and to clouds that want one of their own. */
export async function modelOf(
  setting: Setting,
  controller: Subject,
  { instances, groups }: Pick<Model, "instances" | "groups">,
  made?: Model,
): Promise<Model> {
  const { cluster } = setting.loaded;
  const {
    type,
    tofu: _tofu,
    tokens: _tokens,
    made: _made,
    module: _module,
    variables: _variables,
    ...settings
  } = setting.settings;
  const traffic = trafficOf(cluster, setting.settings);
  const trusts = CLOUD_TRAITS[type].trustsIssuer && componentsOf(settings).length > 0;
  const s3 = bucketOf(cluster);
  return {
    cloud: type,
    cluster: cluster.name,
    prefix: setting.prefix,
    settings,
    ...(trusts && { issuer: cluster.security.serviceAccountIssuer }),
    ...(s3 && !s3.accessKeyID && { backups: { bucket: s3.bucket, prefix: s3.prefix } }),
    authorizedKey: await cloudKeyOf(setting, controller, made?.authorizedKey),
    joinsByItself: groups.length > 0 || cluster.pools.some(({ join }) => join),
    ...traffic,
    tiers: [...new Set([...traffic.tiers, ...instances.map(({ tier }) => tier)])],
    instances: settings.private ? [...instances, await bastionOf(setting, controller)] : instances,
    groups,
  };
}

/** Without a pointer, the group can be counted but not made. */
export function groupOf(setting: Setting, entry: PoolEntry, identity: GroupIdentity, pointer?: JsonObject): Group {
  const settings = poolSettings(setting.loaded.cluster, entry);
  const { name, role, count, min, max, join } = entry;
  const { labels, taints, instance } = settings;
  const hardware = hardwareOf(setting.cloud, settings);
  return {
    ...identity,
    pool: { name, role, count, min, max, join, labels, taints },
    shape: {
      ...hardware,
      ...pullsOf(setting),
      userData: pointer ? groupUserData(setting.cloud, name, pointer, hardware.image) : "",
    },
    targetGroups: instance?.targetGroups ?? [],
  };
}
