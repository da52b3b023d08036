import { once } from "node:events";
import { type IncomingMessage, type RequestOptions, request } from "node:http";
import { text } from "node:stream/consumers";
import { BootkeelError } from "../../base/errors.ts";
import type { CloudType } from "../../config/platforms/index.ts";
import type { AgentInstance } from "../../render/agent-config.ts";

const TIMEOUT_MS = 5000;

/** Short-lived credentials, by the cloud's own names for them. */
export type Identity = Readonly<Partial<Record<string, string>>>;

/** What a cloud's metadata service says of the instance that asks. */
export interface Metadata {
  describe(): Promise<Readonly<Record<"providerID" | "region" | "zone" | "type", string>>>;
  /** Whether the cloud has given notice that it takes the instance back. */
  isEnding(): Promise<boolean>;
  identity(clientID?: string): Promise<Identity>;
}

/** It throws for what is not there, unless it is given something to stand for that. */
type Ask = (path: string, sent: Pick<RequestOptions, "headers" | "method">, ifAbsent?: string) => Promise<string>;

const SERVICES: { readonly [Cloud in CloudType]?: (ask: Ask) => Metadata } = { aws, azure, gcp };

export function metadataOf({ cloud, metadata }: Pick<AgentInstance, "cloud" | "metadata">): Metadata {
  const ask: Ask = async (path, options, ifAbsent) => {
    const sent = request(metadata + path, { ...options, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const [response] = (await once(sent.end(), "response")) as [IncomingMessage];
    const [body, { statusCode }] = [(await text(response)).trim(), response];
    if (statusCode === 200 && body) return body;
    if (statusCode === 404 && ifAbsent !== undefined) return ifAbsent;
    const problem = statusCode === 200 || statusCode === 404 ? `has no ${path}` : `answered ${path} with ${statusCode}`;
    throw new BootkeelError("agent.metadata-failed", `the metadata service ${problem}`);
  };
  const service = SERVICES[cloud];
  if (!service) throw new TypeError(`${cloud} has neither groups nor spot instances`);
  return service(ask);
}

function aws(ask: Ask): Metadata {
  const read = async (path: string, ifAbsent?: string): Promise<string> => {
    const session = { method: "PUT", headers: { "X-aws-ec2-metadata-token-ttl-seconds": "60" } };
    const headers = { "X-aws-ec2-metadata-token": await ask("/latest/api/token", session) };
    return ask(`/latest/meta-data/${path}`, { headers }, ifAbsent);
  };
  return {
    async describe() {
      const [zone, region] = [await read("placement/availability-zone"), await read("placement/region")];
      const [id, type] = [await read("instance-id"), await read("instance-type")];
      return { providerID: `aws:///${zone}/${id}`, region, zone, type };
    },
    isEnding: async () => (await read("spot/instance-action", "")) !== "",
    identity: async () => JSON.parse(await read(`iam/security-credentials/${await read("iam/security-credentials/")}`)),
  };
}

function azure(ask: Ask): Metadata {
  type Compute = Readonly<Record<"name" | "location" | "zone" | "vmSize" | "resourceId", string>>;
  type Events = { readonly Events?: readonly { readonly EventType: string; readonly Resources: readonly string[] }[] };
  const read = async <T>(path: string): Promise<T> =>
    JSON.parse(await ask(`/metadata/${path}`, { headers: { Metadata: "true" } }));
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
    ask(`/computeMetadata/v1/${path}`, { headers: { "Metadata-Flavor": "Google" } });
  // Zones and types come as paths.
  const read = async (path: string): Promise<string> => (await get(path)).replace(/.*\//, "");
  return {
    async describe() {
      const [project, name] = [await read("project/project-id"), await read("instance/name")];
      const [zone, type] = [await read("instance/zone"), await read("instance/machine-type")];
      const region = zone.replace(/-[^-]+$/, "");
      return { providerID: `gce://${project}/${zone}/${name}`, region, zone, type };
    },
    isEnding: async () => (await read("instance/preempted")) === "TRUE",
    identity: async () => JSON.parse(await get("instance/service-accounts/default/token")),
  };
}
