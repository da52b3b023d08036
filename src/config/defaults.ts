import { sha256 } from "../base/digest.ts";
import { type Family, familyOf } from "../net/address.ts";
import { withCloudDefaults } from "./cloud-defaults.ts";
import { type Cluster, listOf, type PlatformSettings } from "./cluster.ts";
import {
  isCloudType,
  isProvisioned,
  type PlatformType,
  type ProvisionedType,
  platformTraits,
} from "./platforms/index.ts";
import type { OneOrTwo } from "./scalars.ts";
import { backupSchedule } from "./schema/backup.ts";
import { DEFAULT_MEMORY_MIB, dockerSettings } from "./schema/docker.ts";
import type { WrittenCluster } from "./schema/file.ts";
import { metalSettings, qemuSettings } from "./schema/metal-qemu.ts";
import { sandboxSettings } from "./schema/platform.ts";

type ByFamily = Readonly<Record<Family, string>>;

const POD_RANGES: ByFamily = { 4: "10.244.0.0/16", 6: "fd00:10:244::/56" };
const SERVICE_RANGES: ByFamily = { 4: "10.96.0.0/12", 6: "fd00:10:96::/112" };
const SANDBOX_SUBNETS: ByFamily = { 4: "172.30.0.0/24", 6: "fd00:172:30::/64" };

/** Fills in the defaults that depend on other keys. */
export function withDefaults(written: WrittenCluster): Cluster {
  const { version, source, mirrors } = written.kubernetes;
  const { provider, podCIDR, serviceCIDR, ...network } = written.network;
  const pods = podCIDR ?? inFamiliesOf(serviceCIDR ?? POD_RANGES[4], POD_RANGES);
  return withCloudDefaults({
    ...written,
    kubernetes: {
      version,
      source: source ?? (platformTraits(written.platform.type).sharesKernel ? "auto" : "upstream"),
      mirrors,
    },
    platform: platformOf(written, pods),
    backup: backupOf(written),
    addons: addonsOf(written),
    network: { provider, podCIDR: pods, serviceCIDR: serviceCIDR ?? inFamiliesOf(pods, SERVICE_RANGES), ...network },
  });
}

/** An external etcd may hold others' data too, and need not let the API server's certificate take snapshots. */
function backupOf(written: WrittenCluster): Cluster["backup"] {
  if (Object.hasOwn(written, "backup")) return written.backup ?? false;
  return written.etcd.external ? false : backupSchedule.parse({});
}

/** A cloud's own disks outlive its workers, which an upgrade may replace. */
function addonsOf({ addons: { storage, ...others }, platform }: WrittenCluster): Cluster["addons"] {
  const hasDisks = isCloudType(platform.type) && platform[platform.type]?.diskDriver;
  return storage ? { ...others, storage: { ...storage, default: storage.default ?? !hasDisks } } : others;
}

function platformOf({ name, platform }: WrittenCluster, pods: OneOrTwo): PlatformSettings {
  const sections: { [Type in Exclude<PlatformType, ProvisionedType>]: () => PlatformSettings[Type] } = {
    sandbox() {
      const { subnets, ...rest } = platform.sandbox ?? sandboxSettings.parse({});
      return { subnets: subnets ?? listOf(inFamiliesOf(pods, SANDBOX_SUBNETS)), ...rest };
    },
    ssh: () => platform.ssh ?? {},
    docker() {
      const { subnets, memoryMiB, ports, ...rest } = platform.docker ?? dockerSettings.parse({});
      return {
        ...rest,
        subnets: subnets ?? (rest.hostNode ? [] : dockerSubnets(name, pods)),
        memoryMiB: memoryMiB ?? (rest.hostNode ? undefined : DEFAULT_MEMORY_MIB),
        ports,
      };
    },
    metal: () => platform.metal ?? metalSettings.parse({}),
    qemu: () => platform.qemu ?? qemuSettings.parse({}),
  };
  const { type } = platform;
  return { type, [type]: isProvisioned(type) ? platform[type] : sections[type]() } as PlatformSettings;
}

/** Networks on one engine may not overlap, and addresses are chosen before the engine is asked anything. */
function dockerSubnets(clusterName: string, pods: OneOrTwo): string[] {
  const index = 1 + (Number.parseInt(sha256(clusterName).slice(0, 4), 16) % 255);
  return [`10.213.${index}.0/24`, ...(listOf(pods).map(familyOf).includes(6) ? [`fd00:10:213:${index}::/64`] : [])];
}

function inFamiliesOf(model: OneOrTwo, ranges: ByFamily): OneOrTwo {
  return typeof model === "string" ? ranges[familyOf(model)] : [ranges[familyOf(model[0])], ranges[familyOf(model[1])]];
}
