import type { JsonObject } from "../../src/base/json.ts";
import { mergeJson } from "../../src/base/merge.ts";
import { pointerConfig } from "../../src/boot/join/pointer.ts";
import { cloudOf } from "../../src/config/cloud.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { clusterFromObject } from "../../src/config/load.ts";
import type { CloudType } from "../../src/config/platforms/index.ts";
import { isCloudType } from "../../src/config/platforms/index.ts";
import { readUserValues } from "../../src/config/values.ts";
import { groupOf, instanceOf, modelOf, type Setting } from "../../src/platforms/cloud/describe.ts";
import { identityOf } from "../../src/platforms/cloud/generation.ts";
import type { Model } from "../../src/platforms/cloud/model.ts";
import { placeMachines } from "../../src/platforms/cloud/placement.ts";
import { CLOUDS } from "../../src/platforms/clouds.ts";

/** Nobody has its private half. */
export const PUBLIC_KEY = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${"B".repeat(43)}`;
export const GENERATION = "0a1b2c3d";
export const AZURE_GROUP = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/own";

export const EVERYONE = { ssh: ["0.0.0.0/0"], api: ["0.0.0.0/0"] };

const REQUIRED: Readonly<Record<CloudType, JsonObject>> = {
  aws: { region: "us-east-2", zones: ["us-east-2a", "us-east-2b"] },
  azure: { region: "eastus2" },
  gcp: { project: "my-project", region: "us-central1", zones: ["us-central1-a", "us-central1-b"] },
  digitalocean: { region: "nyc3" },
};

const AZURE_NETWORK = `${AZURE_GROUP}/providers/Microsoft.Network/virtualNetworks/own`;

export const OWN_NETWORKS: Readonly<Record<CloudType, JsonObject>> = {
  aws: { id: "vpc-own", subnets: ["subnet-a", "subnet-b"] },
  azure: { id: AZURE_NETWORK, subnets: [`${AZURE_NETWORK}/subnets/own`] },
  gcp: {
    id: "projects/my-project/global/networks/own",
    subnets: ["projects/my-project/regions/us-central1/subnetworks/own"],
  },
  digitalocean: { id: "11111111-1111-1111-1111-111111111111" },
};

export const OWN_IMAGES: Readonly<Record<CloudType, string>> = {
  aws: "ami-0123456789abcdef0",
  azure: `${AZURE_GROUP}/providers/Microsoft.Compute/images/own`,
  gcp: "projects/my-project/global/images/own",
  digitalocean: "123456",
};

export const REGISTRIES = {
  aws: "123456789012.dkr.ecr.us-east-2.amazonaws.com/team",
  azure: "example-a1b2.azurecr.io",
  gcp: "us-docker.pkg.dev/images-project/team",
} as const;

/** Three controllers, a named worker and a pool, on a system that takes Ignition. `more` is merged over that. */
export function cloudFile(type: CloudType, settings: JsonObject = {}, more: JsonObject = {}): JsonObject {
  const file = {
    apiVersion: "bootkeel/v1",
    kind: "Cluster",
    name: "prod",
    platform: { type, [type]: mergeJson({ ...REQUIRED[type], allow: EVERYONE }, settings) },
    machineDefaults: {
      os: { name: type === "azure" ? "flatcar" : "fedora-coreos", authorizedKeys: [PUBLIC_KEY] },
      ...(type === "digitalocean" && { instance: { image: OWN_IMAGES[type] } }),
    },
    machines: [
      ...[1, 2, 3].map((n) => ({ name: `prod-c${n}`, role: "control-plane" })),
      { name: "prod-w1", role: "worker" },
    ],
    pools: [{ name: "prod-pool", role: "worker", count: 2 }],
  };
  return JSON.parse(JSON.stringify(mergeJson(file, more)));
}

export function settingOf(file: JsonObject): Setting {
  const loaded = clusterFromObject(file, "/");
  const settings = cloudOf(loaded.cluster);
  if (!settings || !isCloudType(settings.type)) throw new Error("the file is for no cloud");
  return { loaded, values: readUserValues(loaded), settings, cloud: CLOUDS[settings.type], prefix: "prod-abc123" };
}

/** What `render` would ask of the cloud, with no state folder and a stand-in for each pool's token. */
export async function modelFor(file: JsonObject): Promise<Model> {
  const setting = settingOf(file);
  const { cluster } = setting.loaded;
  const placed = placeMachines(setting.settings, false, declaredMachines(cluster), { previous: [], instances: [] });
  const groups = cluster.pools
    .filter(({ join }) => join)
    .map((pool) => {
      const subject = { kind: "pool", name: pool.name } as const;
      const pointer = pointerConfig({
        server: "boot.example.test",
        ca: "CA",
        token: "TOKEN",
        subject,
        pool: pool.name,
      });
      return groupOf(setting, pool, { ...identityOf(setting, pool, [], []), generation: GENERATION }, pointer);
    });
  const instances = await Promise.all(placed.map((each) => instanceOf(setting, each)));
  return modelOf(setting, placed[0]?.machine as never, { instances, groups });
}

/** The resources of a configuration, by type and then by name. */
export type Resources = Readonly<Record<string, Readonly<Record<string, JsonObject>> | undefined>>;
