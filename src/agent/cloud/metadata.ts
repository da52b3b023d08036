import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import { BootkeelError } from "../../base/errors.ts";
import type { CloudType } from "../../config/platforms/index.ts";
import type { AgentInstance } from "../../render/agent-config.ts";

const TIMEOUT_MS = 5000;

export interface Description {
  readonly providerID: string;
  readonly region: string;
  readonly zone: string;
  readonly type: string;
}

/** Short-lived credentials, by the cloud's own names for them. */
export type Identity = Readonly<Partial<Record<string, string>>>;

/** What a cloud's metadata service says of the instance that asks. */
export interface Metadata {
  describe(): Promise<Description>;
  /** Whether the cloud has given notice that it takes the instance back. */
  isEnding(): Promise<boolean>;
  identity(clientID?: string): Promise<Identity>;
}

/** Undefined for what is not there. */
type Ask = (path: string, headers: Readonly<Record<string, string>>, method?: string) => Promise<string | undefined>;

const SERVICES: { readonly [Cloud in CloudType]?: (ask: Ask) => Metadata } = { aws, azure, gcp };

export function metadataOf({ cloud, metadata }: Pick<AgentInstance, "cloud" | "metadata">): Metadata {
  const ask: Ask = async (path, headers, method = "GET") => {
    const sent = request(metadata + path, { method, headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const [response] = (await once(sent.end(), "response")) as [IncomingMessage];
    const body = await text(response);
    if (response.statusCode === 200) return body.trim();
    if (response.statusCode === 404) return undefined;
    throw new BootkeelError(
      "agent.metadata-failed",
      `the metadata service answered ${path} with ${response.statusCode}`,
    );
  };
  const service = SERVICES[cloud];
  if (!service) throw new TypeError(`${cloud} has neither groups nor spot instances`);
  return service(ask);
}

async function required(path: string, answer: Promise<string | undefined>): Promise<string> {
  const value = await answer;
  if (value) return value;
  throw new BootkeelError("agent.metadata-failed", `the metadata service has no ${path}`);
}

function aws(ask: Ask): Metadata {
  const get = async (path: string): Promise<string | undefined> => {
    const token = await required(
      "token",
      ask("/latest/api/token", { "X-aws-ec2-metadata-token-ttl-seconds": "60" }, "PUT"),
    );
    return ask(`/latest/meta-data/${path}`, { "X-aws-ec2-metadata-token": token });
  };
  const read = (path: string): Promise<string> => required(path, get(path));
  return {
    async describe() {
      const zone = await read("placement/availability-zone");
      const [id, region, type] = [
        await read("instance-id"),
        await read("placement/region"),
        await read("instance-type"),
      ];
      return { providerID: `aws:///${zone}/${id}`, region, zone, type };
    },
    isEnding: async () => (await get("spot/instance-action")) !== undefined,
    identity: async () => JSON.parse(await read(`iam/security-credentials/${await read("iam/security-credentials/")}`)),
  };
}

function azure(ask: Ask): Metadata {
  type Compute = Readonly<Record<"name" | "location" | "zone" | "vmSize" | "resourceId", string>>;
  type Events = { readonly Events?: readonly { readonly EventType: string; readonly Resources: readonly string[] }[] };
  const read = async <T>(path: string): Promise<T> =>
    JSON.parse(await required(path, ask(`/metadata/${path}`, { Metadata: "true" })));
  const compute = (): Promise<Compute> => read("instance/compute?api-version=2021-02-01");
  return {
    async describe() {
      const { location, zone, vmSize, resourceId } = await compute();
      return { providerID: `azure://${resourceId}`, region: location, zone: `${location}-${zone}`, type: vmSize };
    },
    async isEnding() {
      // Those of the scale set's other instances are listed too.
      const { Events = [] } = await read<Events>("scheduledevents?api-version=2020-07-01");
      const ending = Events.filter(({ EventType }) => EventType === "Preempt").flatMap(({ Resources }) => Resources);
      return ending.length > 0 && ending.includes((await compute()).name);
    },
    identity: (clientID) =>
      read(
        `identity/oauth2/token?api-version=2018-02-01&resource=https://containerregistry.azure.net&client_id=${clientID}`,
      ),
  };
}

function gcp(ask: Ask): Metadata {
  const get = (path: string): Promise<string> =>
    required(path, ask(`/computeMetadata/v1/${path}`, { "Metadata-Flavor": "Google" }));
  // Zones and types come as paths.
  const read = async (path: string): Promise<string> => (await get(path)).replace(/.*\//, "");
  return {
    async describe() {
      const [project, zone, name] = [
        await read("project/project-id"),
        await read("instance/zone"),
        await read("instance/name"),
      ];
      const [region, type] = [zone.replace(/-[^-]+$/, ""), await read("instance/machine-type")];
      return { providerID: `gce://${project}/${zone}/${name}`, region, zone, type };
    },
    isEnding: async () => (await read("instance/preempted")) === "TRUE",
    identity: async () => JSON.parse(await get("instance/service-accounts/default/token")),
  };
}
