import { toYaml } from "../base/yaml.ts";
import { isProvisioned, type PlatformType, platformTraits } from "./platforms/index.ts";
import type { CloudTraits } from "./platforms/traits.ts";
import { DEFAULT_VERSION } from "./schema/file.ts";
import { STARTING_VERSION } from "./versions.ts";

export const SCHEMA_FILE = "bootkeel.schema.json";

/** What `init` asks. */
export interface Starter {
  readonly name: string;
  readonly platform: PlatformType;
  /** On `ssh`: the account and the machines' addresses. */
  readonly user?: string;
  readonly controllers: readonly string[] | number;
  readonly workers: readonly string[] | number;
}

export function usualStarter(platform: PlatformType): Omit<Starter, "name"> {
  if (platformTraits(platform).listsAddresses)
    return { platform, controllers: ["192.0.2.11", "192.0.2.12", "192.0.2.13"], workers: ["192.0.2.21"] };
  return isProvisioned(platform) ? { platform, controllers: 3, workers: 2 } : { platform, controllers: 1, workers: 0 };
}

const scalar = (text: string): string => toYaml(text).trimEnd();

/** A commented cluster file. The lines that start with `#` and no space are settings, ready to be uncommented. */
export function starterText(starter: Starter, example?: CloudTraits["starter"]): string {
  // There the source may turn out to be `packages`, which has nothing newer.
  const version = platformTraits(starter.platform).sharesKernel ? DEFAULT_VERSION : STARTING_VERSION;
  return `# yaml-language-server: $schema=./${SCHEMA_FILE}
# For help on any key: bootkeel explain KEY
apiVersion: bootkeel/v1
kind: Cluster
name: ${scalar(starter.name)}

kubernetes:
  version: "${version}" # the patch release is pinned in ${starter.name}.lock at first use

${platformTraits(starter.platform).starter(scalar(starter.user ?? "root"), example)}

# One control-plane node, or three so that any one may fail. With no workers, pods run on them.
machines:
${[...machines("c", "control-plane", starter.controllers, starter), ...machines("w", "worker", starter.workers, starter)].join("\n")}

${Array.isArray(starter.controllers) ? SSH_EXTRAS : SANDBOX_EXTRAS}

# What most applications expect. For the others: bootkeel explain addons
addons:
  storage: true # volumes on the nodes' own disks
  ingress: true # HTTP and HTTPS on the nodes' ports 80 and 443
${metricsLine(starter)}

# These are the defaults. Neither may overlap a network that the machines use.
#network:
#  podCIDR: 10.244.0.0/16
#  serviceCIDR: 10.96.0.0/12
`;
}

/** metrics-server has no package, and containers are meant to work where no registry can be reached. */
function metricsLine({ platform }: Starter): string {
  const line = "  metricsServer: true # for kubectl top and autoscaling";
  return platformTraits(platform).sharesKernel ? `#${line}; nodes must reach registry.k8s.io` : line;
}

const SANDBOX_EXTRAS = `# A set of like machines: general-1, general-2.
#pools:
#  - {name: general, role: worker, count: 2}`;

const SSH_EXTRAS = `# One address for the API: your own balancer or DNS name, or an unused address that floats between control-plane nodes.
#controlPlane:
#  endpoint: api.example.test
#  vip: 192.0.2.10`;

function machines(prefix: string, role: string, wanted: readonly string[] | number, { platform }: Starter): string[] {
  const addresses = typeof wanted === "number" ? Array.from({ length: wanted }, () => undefined) : wanted;
  return addresses.map((address, index) => {
    // An address that has been checked needs quotes only if it is IPv6.
    const where = address === undefined ? "" : `\n    address: ${address.includes(":") ? `"${address}"` : address}`;
    // From the range that is kept for documentation.
    const mac =
      platformTraits(platform).installsOs === "network boot" ? `\n    mac: "00:00:5e:00:53:${address?.slice(-2)}"` : "";
    return `  - name: ${prefix}${index + 1}\n    role: ${role}${where}${mac}`;
  });
}
