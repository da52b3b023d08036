import { isDeepStrictEqual } from "node:util";
import { sha256 } from "../../../base/digest.ts";
import { allOf } from "../../../base/promises.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { unlessRefused } from "../../../kube/error.ts";
import { withQuery } from "../../../kube/paths.ts";
import { isReady, type Pod, type Service, type Stored } from "../../../kube/types.ts";
import { spansOf } from "../../../net/span.ts";
import type { LoadBalancerRole } from "../../../render/addons/agent-roles.ts";
import { LOAD_BALANCER } from "../../../render/addons/names.ts";
import { type RoleContext, reconciler, watched } from "../../reconciler.ts";
import { addressesOf, allocate } from "./allocate.ts";
import { ordersFor, type Speaker } from "./orders.ts";

const PODS = `/api/v1/namespaces/${LOAD_BALANCER.namespace}/pods`;
/** An event lasts an hour, and must be there for as long as its Service waits. */
const REMIND_EVERY_MS = 10 * 60_000;

type Slice = Stored & {
  readonly endpoints?: readonly {
    readonly nodeName?: string;
    readonly conditions?: { readonly ready?: boolean; readonly serving?: boolean };
  }[];
};

/** Gives LoadBalancer Services their addresses, and tells each node's keepalived which of them it may hold. */
export function startLoadBalancer(
  context: RoleContext,
  client: KubeClient,
  { addresses: ranges, reservedRouterId }: Omit<LoadBalancerRole, "identity">,
): void {
  const pool = spansOf(ranges);
  let told = new Set<string>();

  async function work(): Promise<void> {
    const [services, slices, pods] = [balanced(), endpoints(), running()];
    if (!services || !slices || !pods) return;
    const speakers = pods.map(speakerOf);
    const allocations = allocate(
      services,
      pool,
      speakers.flatMap(({ addresses }) => addresses),
    );
    // Only what a Service is seen to have is announced, so two controllers never announce different guesses.
    const announcements = allocations.flatMap(({ service, addresses }) =>
      addresses
        .filter((address) => addressesOf(service).includes(address))
        .map((address) => ({ address, nodes: nodesFor(service, slices) })),
    );
    const orders = ordersFor(announcements, speakers, reservedRouterId);
    await allOf(pods.map((pod) => order(pod, orders.get(pod.spec.nodeName ?? "") ?? "")));
    // In turn, so that a controller whose view is out of date stops at its first write.
    for (const { service, addresses } of allocations) if (!(await publish(service, addresses))) return;
    const stillTold = await allOf(
      allocations.flatMap(({ service, refusals }) => refusals.map((why) => tell(service, why))),
    );
    told = new Set(stillTold);
  }

  async function order({ metadata }: Pod, orders: string): Promise<void> {
    if ((metadata.annotations?.[LOAD_BALANCER.ordersAnnotation] ?? "") === orders) return;
    const annotations = { [LOAD_BALANCER.ordersAnnotation]: orders };
    const patch = { metadata: { annotations, resourceVersion: metadata.resourceVersion } };
    await unlessOvertaken(client.mergePatch(`${PODS}/${metadata.name}`, patch));
  }

  async function publish(service: Service, addresses: readonly string[]): Promise<boolean> {
    if (isDeepStrictEqual(addresses, addressesOf(service))) return true;
    const { namespace, name, resourceVersion } = service.metadata;
    const patch = {
      metadata: { resourceVersion },
      status: { loadBalancer: { ingress: addresses.map((ip) => ({ ip })) } },
    };
    const done = await unlessOvertaken(
      client.mergePatch(`/api/v1/namespaces/${namespace}/services/${name}/status`, patch),
    );
    if (done) context.log.info(`${namespace}/${name} has ${addresses.join(", ") || "no address"}`);
    return done;
  }

  async function tell({ metadata: { namespace, name, uid } }: Service, message: string): Promise<string> {
    const id = sha256(`${uid} ${message}`).slice(0, 16);
    const key = `${id} ${Math.floor(Date.now() / REMIND_EVERY_MS)}`;
    if (told.has(key)) return key;
    const now = new Date().toISOString();
    const body = {
      metadata: { name: `${name}.${id}` },
      involvedObject: { apiVersion: "v1", kind: "Service", namespace, name, uid },
      type: "Warning",
      reason: "AllocationFailed",
      message,
      firstTimestamp: now,
      lastTimestamp: now,
      source: { component: "bootkeel.io/load-balancer" },
    };
    await unlessOvertaken(client.request("POST", `/api/v1/namespaces/${namespace}/events`, { body }));
    return key;
  }

  const ask = reconciler(context, work, REMIND_EVERY_MS);
  const isOurs = ({ spec }: Service): boolean => spec.type === "LoadBalancer" && !spec.loadBalancerClass;
  const balanced = watched(context, client, { path: "/api/v1/services", keep: isOurs }, ask);
  const path = withQuery("/apis/discovery.k8s.io/v1/endpointslices", {
    labelSelector: "!service.kubernetes.io/headless",
  });
  const endpoints = watched<Slice>(context, client, { path }, ask);
  const stays = ({ metadata, spec }: Pod): boolean => Boolean(spec.nodeName) && !metadata.deletionTimestamp;
  const speaking = withQuery(PODS, { labelSelector: `app.kubernetes.io/name=${LOAD_BALANCER.name}` });
  const running = watched(context, client, { path: speaking, keep: stays }, ask);
}

function speakerOf(pod: Pod): Speaker {
  return {
    node: pod.spec.nodeName ?? "",
    addresses: pod.status?.hostIPs?.map(({ ip }) => ip) ?? [],
    ready: isReady(pod),
  };
}

/** With the policy `Local`, kube-proxy uses only a node's own pods: the ready ones, or else those that are ending. */
function nodesFor({ metadata: { namespace, name }, spec }: Service, slices: readonly Slice[]): string[] | undefined {
  if (spec.externalTrafficPolicy !== "Local") return undefined;
  const endpoints = slices
    .filter(
      ({ metadata }) => metadata.namespace === namespace && metadata.labels?.["kubernetes.io/service-name"] === name,
    )
    .flatMap((slice) => slice.endpoints ?? []);
  const ready = endpoints.filter(({ conditions }) => conditions?.ready !== false);
  const used = ready.length > 0 ? ready : endpoints.filter(({ conditions }) => conditions?.serving);
  return used.flatMap(({ nodeName }) => nodeName ?? []);
}

/** False if someone else was first. The watch then brings their change. */
function unlessOvertaken(write: Promise<unknown>): Promise<boolean> {
  return unlessRefused([404, 409], write);
}
