import { hasStatus, type KubeClient } from "../kube/client.ts";
import { drainNode, uncordonNode } from "../kube/drain.ts";
import { isReady, type Node, type Pod, type Stored } from "../kube/types.ts";
import { isLockedHere } from "../plan/lock-record.ts";
import { CONTROL_PLANE_PODS } from "../render/hosting.ts";
import { REBOOT_ANNOTATIONS, REBOOT_LEASE } from "../render/os-updates.ts";
import { type RoleContext, reconciler } from "./reconciler.ts";

const NODES = "/api/v1/nodes";
const LEASE = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${REBOOT_LEASE}`;
const EVERY_MS = 30_000;

type Lease = Stored & { readonly spec?: { readonly holderIdentity?: string } };

export interface RebootSettings {
  readonly drainTimeoutMs: number;
}

/** Lets nodes that have an OS update reboot, one at a time. Every controller runs this, and the Lease orders them. */
export function startReboots(context: RoleContext, client: KubeClient, settings: RebootSettings): void {
  reconciler(context, () => advanceReboots(context, client, settings), EVERY_MS)();
}

/** Takes whichever step is due. Any controller can take the next one, since the node that reboots may be this one. */
export async function advanceReboots(
  context: RoleContext,
  client: KubeClient,
  settings: RebootSettings,
): Promise<void> {
  const lease = await client.get<Lease>(LEASE);
  if (!lease) return;
  const holder = lease.spec?.holderIdentity;
  const node = holder ? await client.get<Node>(`${NODES}/${holder}`) : await nextInTurn(client);
  if (!holder && !(node && (await handTo(client, lease, node.metadata.name)))) return;
  if (node && wantsReboot(node)) return grant(context, client, node, settings);
  if (node) {
    if (!isReady(node)) return;
    await uncordonNode(client, node.metadata.name);
    await annotate(client, node, { [REBOOT_ANNOTATIONS.wanted]: null, [REBOOT_ANNOTATIONS.granted]: null });
    context.log.info(`${holder} is back`);
  }
  await handTo(client, lease, null);
}

function wantsReboot({ metadata, status }: Node): boolean {
  const wanted = metadata.annotations?.[REBOOT_ANNOTATIONS.wanted];
  return wanted !== undefined && wanted === status?.nodeInfo?.bootID;
}

/** Nobody's, unless the cluster can spare a node. */
async function nextInTurn(client: KubeClient): Promise<Node | undefined> {
  const nodes = await client.list<Node>(NODES);
  const next = nodes.find(wantsReboot);
  if (!next || !nodes.every(isReady) || (await isLockedHere())) return undefined;
  const pods = await client.list<Pod>(CONTROL_PLANE_PODS);
  return pods.every(isReady) ? next : undefined;
}

async function grant(
  { log, signal }: RoleContext,
  client: KubeClient,
  node: Node,
  { drainTimeoutMs }: RebootSettings,
): Promise<void> {
  const { name, annotations = {} } = node.metadata;
  const boot = String(annotations[REBOOT_ANNOTATIONS.wanted]);
  if (annotations[REBOOT_ANNOTATIONS.granted] === boot) return;
  await drainNode(client, name, { timeoutMs: drainTimeoutMs, patienceMs: drainTimeoutMs }, { signal, emit: () => {} });
  await annotate(client, node, { [REBOOT_ANNOTATIONS.granted]: boot });
  log.info(`${name} is drained, and may reboot`);
}

async function annotate(client: KubeClient, node: Node, annotations: Record<string, string | null>): Promise<void> {
  await client.mergePatch(`${NODES}/${node.metadata.name}`, { metadata: { annotations } });
}

/** False if another controller changed the Lease first. */
async function handTo(client: KubeClient, { metadata }: Lease, holderIdentity: string | null): Promise<boolean> {
  try {
    await client.mergePatch(LEASE, {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: { holderIdentity },
    });
    return true;
  } catch (error) {
    if (hasStatus(error, 409)) return false;
    throw error;
  }
}
