import { CLOUD_ACCOUNTS, type CloudComponent, type CloudWithType, cloudOf, componentsOf } from "../../config/cloud.ts";
import type { Cluster } from "../../config/cluster.ts";
import { type CloudType, isCloudType } from "../../config/platforms/index.ts";
import { CLOUD_MANAGERS, DISK_DRIVERS, newestFor } from "../../config/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { AddonContext, BuiltinAddon } from "../addons/addon.ts";
import { READ, rule } from "../addons/parts.ts";
import { autoscaler } from "./autoscaler.ts";
import { aws } from "./aws.ts";
import { azure } from "./azure.ts";
import type { CloudParts, Facts } from "./components.ts";
import { digitalocean } from "./digitalocean.ts";
import { diskDriver } from "./disk-driver.ts";
import { gcp } from "./gcp.ts";
import { type Access, accessOf, controllerDeployment, grants } from "./pods.ts";

type PartsOf = (cloud: CloudWithType, made: Facts) => CloudParts;

export const CLOUD_PARTS: Readonly<Record<CloudType, PartsOf>> = { aws, azure, gcp, digitalocean };

/** The cloud's own components, each with an identity of its own. */
export function cloudAddons(cluster: Cluster): BuiltinAddon[] {
  const cloud = cloudOf(cluster);
  const { type } = cluster.platform;
  if (!cloud || !isCloudType(type)) return [];
  const made = (name: string): string => cloud.made?.[name] ?? "known-once-made";
  const parts = CLOUD_PARTS[type](cloud, made);
  const objectsOf = (component: CloudComponent, context: AddonContext): KubeObject[] => {
    const source = component === "autoscaler" ? undefined : cloud.tokens?.[component];
    const token = source && context.conceal(context.values.secret(source));
    const access = accessOf(CLOUD_ACCOUNTS[component], parts.login(component), token);
    const { kubernetes } = context.release;
    const own = {
      autoscaler: () => autoscaler(access, made("tag"), kubernetes),
      diskDriver: () =>
        diskDriver({ ...parts.driver, image: DISK_DRIVERS[type] }, access, !cluster.addons.storage?.default),
      controllerManager: () => manager(newestFor(CLOUD_MANAGERS[type], kubernetes), parts.manager, access, made("tag")),
    };
    return [...access.objects, ...own[component]()];
  };
  // None can log in until the user has published the new cluster's issuer.
  return componentsOf(cloud).map((component) => ({
    name: CLOUD_ACCOUNTS[component],
    wait: false,
    objects: (context) => objectsOf(component, context),
  }));
}

/** Only its Service controller runs. Nodes are Bootkeel's, and so none waits for the cloud to let it take pods. */
function manager(image: string, { command, args }: CloudParts["manager"], access: Access, tag: string): KubeObject[] {
  const flags = [
    "--controllers=service",
    "--configure-cloud-routes=false",
    "--secure-port=0",
    `--cluster-name=${tag.replace(":", "-")}`,
  ];
  const everywhere = [
    rule("", "nodes", READ),
    rule("", "services services/status", [...READ, "patch", "update"]),
    rule("", "events", ["create", "patch", "update"]),
    rule("discovery.k8s.io", "endpointslices", READ),
  ];
  return [
    // Google's keeps the cluster's ID in one.
    ...grants(access.name, everywhere, [rule("", "configmaps", [...READ, "create"])]),
    controllerDeployment(access, [
      { name: "manager", image, command: command && [command], args: [...args, ...flags], ...access.container },
    ]),
  ];
}
