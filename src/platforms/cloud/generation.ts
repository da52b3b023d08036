import { sha256 } from "../../base/digest.ts";
import { isJsonObject } from "../../base/json.ts";
import type { MachineSettings, PoolEntry } from "../../config/cluster.ts";
import { poolSettings } from "../../config/expand.ts";
import { osOf } from "../../config/os.ts";
import { CLOUD_TRAITS } from "../../config/platforms/index.ts";
import type { SecretSource } from "../../config/scalars.ts";
import { hardwareOf, type Setting } from "./describe.ts";
import { keyDigests } from "./first-boot.ts";
import type { GroupIdentity } from "./model.ts";

/** What exists, as far as the record and OpenTofu's outputs say. Undefined if they are there and name no groups. */
export type KnownGroups = readonly GroupIdentity[] | undefined;

const FIRST_NETWORK_KEYS =
  /^(provider|kubeProxyReplacement|values|patches|podCIDR|serviceCIDR|clusterDomain|nodePrefix|encapsulation|mtu)$/;

/**
 * The group that the file asks for: one that exists, if its instances took in the same and admit no key that has
 * since left the file, or else a new one. `basis` is the release, the CAs and the token's serial number.
 */
export function identityOf(setting: Setting, pool: PoolEntry, basis: unknown, known: KnownGroups): GroupIdentity {
  const settings = poolSettings(setting.loaded.cluster, pool);
  const intake = intakeOf(setting, settings, basis);
  const keys = keyDigests(osOf(settings).authorizedKeys.map((key) => setting.values.text(key)));
  const zones = settings.instance?.zone ? [settings.instance.zone] : setting.settings.zones;
  const asked = { pool: pool.name, intake, keys, zones };
  const [asWritten, ...others] = firstGenerations(setting, settings, basis);
  // The instances of the first release's groups give no provider ID that an autoscaler can use, and have no identity.
  const first = pool.max === undefined && !setting.settings.pullFrom?.length ? `${intake}/1` : undefined;
  if (!known && first) return { ...asked, intake: first, generation: asWritten };

  const ours = (known ?? []).filter((group) => group.pool === pool.name);
  const same = ours.find((group) =>
    group.intake
      ? [intake, first].includes(group.intake) && (group.keys ?? []).every((key) => keys.includes(key))
      : first && [asWritten, ...others].includes(group.generation),
  );
  if (same) return { ...asked, intake: same.intake ?? first, generation: same.generation, zones: same.zones };
  let generation = intake;
  while (ours.some((group) => group.generation === generation)) generation = sha256(generation).slice(0, 8);
  return { ...asked, generation };
}

/** A digest of what an instance takes in when it joins, and never again. Controllers keep labels and taints current. */
function intakeOf(setting: Setting, all: MachineSettings, basis: unknown): string {
  const { labels: _labels, taints: _taints, ssh: _ssh, instance, os, snippets = [], ...settings } = all;
  const { network, registries, proxy, pullSecret, boot } = setting.loaded.cluster;
  const { type, ingress, pullFrom } = setting.settings;
  const intake = {
    basis,
    settings,
    hardware: hardwareOf(setting.cloud, all),
    zone: instance?.zone,
    // Of the others, the controllers choose.
    updates: os?.updates && os.updates !== "off",
    kernelArguments: os?.kernelArguments ?? [],
    snippets: snippets.filter(({ roles }) => roles?.includes("worker") ?? true),
    mtu: network.mtu,
    registries,
    proxy,
    pullSecret,
    pullFrom: pullFrom?.length ? pullFrom : undefined,
    joinEndpoint: boot?.joinEndpoint,
    balancers:
      CLOUD_TRAITS[type].balancers === "are fixed in a group" ? [ingress, instance?.targetGroups ?? []] : undefined,
  };
  const sorted = (value: unknown): unknown =>
    isJsonObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return digestOf(setting, intake, sorted);
}

/**
 * A group that has no recorded intake is known by its name alone, which was this digest. Writing `os.updates: off`,
 * the default of that time, changes nothing for it.
 */
function firstGenerations(setting: Setting, all: MachineSettings, basis: unknown): [string, ...string[]] {
  const { labels: _labels, taints: _taints, instance, ssh, ...settings } = all;
  const { targetGroups: _groups, ...made } = instance ?? {};
  const { registries, proxy, pullSecret, boot } = setting.loaded.cluster;
  const network = Object.fromEntries(
    Object.entries(setting.loaded.cluster.network).filter(([key]) => FIRST_NETWORK_KEYS.test(key)),
  );
  const digest = (own: MachineSettings): string =>
    digestOf(setting, [
      basis,
      own,
      made,
      ssh?.identityFile,
      network,
      registries,
      proxy,
      pullSecret,
      boot?.joinEndpoint,
    ]);
  const { updates, ...os } = settings.os ?? {};
  const unstated = { ...settings, os: Object.keys(os).length > 0 ? os : undefined };
  return updates === "off" ? [digest(settings), digest(unstated)] : [digest(settings)];
}

/** A file or a variable counts by what it holds. */
function digestOf({ values }: Setting, parts: unknown, arrange = (value: unknown): unknown => value): string {
  const isReference = (value: unknown): value is SecretSource =>
    isJsonObject(value) &&
    Object.keys(value).every((key) => /^(env|file|roles)$/.test(key)) &&
    typeof (value.env ?? value.file) === "string";
  const text = JSON.stringify(parts, (_, value: unknown) => (isReference(value) ? values.text(value) : arrange(value)));
  return sha256(text).slice(0, 8);
}
