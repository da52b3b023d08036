import type * as z from "zod";
import { isJsonObject } from "../../base/json.ts";
import { LIMITS } from "../limits.ts";
import type { CloudType } from "../platforms/index.ts";
import { addressRange, dnsName } from "./addresses.ts";
import { allOptional, dictionary, freeForm, list, mapping, words } from "./collections.ts";
import { localPath, secret } from "./common.ts";
import { choice, form, line, UNQUOTED, wholeNumber, yesOrNo } from "./scalars.ts";

const word = form("one of the cloud's names", "Use letters, digits and . _ -.", /^\w[\w.-]{0,127}$/);
const zone = word.meta(UNQUOTED);
const id = form("one of the cloud's identifiers", "Write it with no spaces.", /^[!-~]{1,1024}$/);

export const instance = allOptional({
  type: word.describe("The machine type, such as `t3.medium`. The default has 2 processors and 4 GiB or more."),
  zone: zone.describe("One of the platform's `zones`. Left out, machines are spread over all of them."),
  spot: yesOrNo.describe("Uses spot or preemptible capacity. For workers only."),
  image: id.meta(UNQUOTED).describe("An image of your own, in place of the newest of `os.stream`."),
  disk: mapping({
    sizeGiB: wholeNumber(16, 16_384).optional().describe("Its size. The default is 40."),
    type: word.optional().describe("The cloud's name for the kind of disk."),
    iops: wholeNumber(100, 256_000).optional().describe("Provisioned operations a second, on AWS and Google Cloud."),
  }).describe("The system disk, which is always encrypted."),
  targetGroups: words(id).describe(
    "Your own balancers' target groups (AWS), back-end pools (Azure) or target pools (Google Cloud).",
  ),
});

export const poolLimits = allOptional({
  min: wholeNumber(0, LIMITS.machines).describe("The fewest instances of a cloud's group that scales by itself."),
  max: wholeNumber(1, LIMITS.machines).describe("The most. `apply` then leaves the group's size alone."),
});

/** A pool that has limits needs no `count`. */
export function withFirstCount(pool: unknown): unknown {
  if (!isJsonObject(pool) || pool.count !== undefined || (pool.min ?? pool.max) === undefined) return pool;
  return { ...pool, count: Math.max(poolLimits.min.safeParse(pool.min).data ?? 0, 1) };
}

const portRange = form("a port or a range of ports", "Write it like 8472 or 30000-32767.", (written) => {
  const [, first, last = first] = /^([1-9]\d{0,4})(?:-([1-9]\d{0,4}))?$/.exec(written) ?? [];
  return Number(first) <= Number(last) && Number(last) <= 65_535 ? written : undefined;
}).meta(UNQUOTED);

const extraPorts = mapping({
  ports: portRange.describe("A port, or a range such as `30000-32767`."),
  protocol: choice(["tcp", "udp"]).prefault("tcp").describe("Their protocol."),
  roles: words(choice(["control-plane", "worker", "etcd"]))
    .optional()
    .describe("The machines that listen. Left out, all."),
  from: words(addressRange).optional().describe("Who may connect. Left out, the cluster's own machines."),
});

const allow = mapping({
  ssh: words(addressRange)
    .optional()
    .describe("Required: who may reach SSH, or the bastion's. `0.0.0.0/0` is everyone."),
  api: words(addressRange).optional().describe("Required: who may reach the API."),
  ingress: words(addressRange)
    .optional()
    .describe("Who may reach ports 80 and 443. The default is everyone, or the network when `private`."),
  ports: list(extraPorts).prefault([]).describe("More ports to open, as for a pod network of your own."),
});

const program = localPath
  .optional()
  .describe("The program to run. The default is `tofu`, or else `terraform`, on PATH.");
const backend = freeForm.optional().describe("One state back end, as in `s3: {...}`. The default is the state folder.");

const tofu = mapping({
  program,
  backend,
  provider: freeForm.prefault({}).describe("More arguments for the provider, such as `profile`. No credentials."),
  outputs: localPath
    .optional()
    .describe("A file of `tofu output -json` from your own pipeline. Bootkeel then never runs OpenTofu."),
});

const network = {
  cidr: addressRange.prefault("10.0.0.0/16").describe("Its IPv4 range: from /16 to /20 for a new one."),
  ipv6: yesOrNo.prefault(false).describe("Gives the network and its machines IPv6 addresses too."),
  id: id.optional().describe("A network of your own, in place of a new one."),
};

const shared = {
  region: word.describe("The cloud's region."),
  private: yesOrNo.prefault(false).describe("Closes machines and balancers to the internet, and adds a bastion."),
  allow: allow.prefault({}).describe("What the firewall lets in, besides the cluster's own traffic."),
  ingress: yesOrNo.prefault(true).describe("Makes a balancer that sends ports 80 and 443 to the workers."),
  dns: mapping({
    zone: dnsName.describe("A zone that the cloud hosts. `NAME.ZONE` is then the API, and `*.NAME.ZONE` ingress."),
    id: id.optional().describe("The zone's ID (AWS), resource group (Azure) or name (Google Cloud)."),
  })
    .optional()
    .describe("Records to make."),
  tags: dictionary(line, line.meta(UNQUOTED)).prefault({}).describe("Tags or labels for all that can have them."),
  controllerManager: yesOrNo
    .prefault(false)
    .describe("Runs the cloud's controller manager, which makes balancers for Services."),
  diskDriver: yesOrNo.prefault(false).describe("Runs the cloud's disk driver, with the storage class `cloud`."),
  tofu: tofu.prefault({}).describe("How OpenTofu is run."),
};

const subnets = words(id).optional();
const NETWORK = "The machines' network.";

const ZONES = "Up to four zones to spread machines over.";
const zones = words(zone).describe(ZONES);
const oneSubnet = mapping({ ...network, subnets: subnets.describe("In a network of your own: the machines' subnet.") })
  .prefault({})
  .describe(NETWORK);

/** Each is named in full, since a login goes to whatever registry matches. */
function pullFrom(example: string, pattern: RegExp): z.ZodOptional<z.ZodType<readonly string[]>> {
  return words(form("one of the cloud's registries", `Write it like ${example}.`, pattern))
    .optional()
    .describe(`Registries that machines pull from with no stored password, such as \`${example}\`.`);
}

const aws = mapping({
  ...shared,
  pullFrom: pullFrom(
    "123456789012.dkr.ecr.us-east-2.amazonaws.com/team",
    /^\d{12}\.dkr\.ecr\.[a-z\d-]+\.amazonaws\.com(\.cn)?(\/[a-z\d][a-z\d._-]*)*$/,
  ),
  autoscaler: yesOrNo.optional().describe("Runs the cluster autoscaler, for the pools that have `min` and `max`."),
  zones,
  network: mapping({
    ...network,
    subnets: subnets.describe("In a network of your own: the machines' subnets, one for each of `zones`, in order."),
    publicSubnets: subnets.describe("The same for a public balancer and the bastion. The default is `subnets`."),
  })
    .prefault({})
    .describe(NETWORK),
});

const azure = mapping({
  ...shared,
  pullFrom: pullFrom("example.azurecr.io", /^[a-z\d]+(-[a-z\d]+)?\.azurecr\.io$/),
  zones: words(zone).prefault(["1", "2", "3"]).describe(ZONES),
  network: oneSubnet,
  subscription: word.optional().describe("The subscription's ID. The default is that of your credentials."),
});

const gcp = mapping({
  ...shared,
  zones,
  network: oneSubnet,
  project: word.describe("The project's ID."),
  pullFrom: pullFrom("us-docker.pkg.dev/my-project/images", /^[a-z\d-]+-docker\.pkg\.dev\/[a-z\d-]+\/[a-z\d._-]+$/),
});

const digitalocean = mapping({
  ...shared,
  network: mapping(network).prefault({}).describe(NETWORK),
  sshKeys: words(id.meta(UNQUOTED))
    .optional()
    .describe("Fingerprints of keys in your account. Left out, the first authorized key is added to it."),
  tokens: mapping({
    controllerManager: secret.optional().describe("A token with the scopes that balancers need."),
    diskDriver: secret.optional().describe("A token with the scopes that volumes need."),
  })
    .optional()
    .describe("API tokens for the cloud's own components."),
});

export const moduleSettings = mapping({
  module: localPath.describe("The folder of your OpenTofu module. `bootkeel init --platform tofu` writes its inputs."),
  variables: freeForm.prefault({}).describe("Values for the module's other variables. No credentials."),
  allow: allow.prefault({}).describe("What the module is told to let in, besides the cluster's own traffic."),
  zones: words(zone).optional().describe("Up to four zones or hosts to spread machines over."),
  network: mapping({ cidr: addressRange.prefault("10.0.0.0/16").describe("Its IPv4 range.") })
    .prefault({})
    .describe(NETWORK),
  program,
  backend,
});

/** Keys of `platform`. */
export const cloudPlatforms = {
  aws: aws.optional().describe("Settings for `type: aws`."),
  azure: azure.optional().describe("Settings for `type: azure`."),
  gcp: gcp.optional().describe("Settings for `type: gcp`."),
  digitalocean: digitalocean.optional().describe("Settings for `type: digitalocean`."),
} satisfies Record<CloudType, z.ZodType>;
