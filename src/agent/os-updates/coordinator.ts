import { randomUUID } from "node:crypto";
import { BootkeelError } from "../../base/errors.ts";
import { planOsReboots } from "../../engine/planner/reboot.ts";
import { handOverLead, safetyProblem, serverNamed } from "../../engine/run/safety.ts";
import { KubeError } from "../../kube/client.ts";
import {
  isCordonedFor,
  mayReboot,
  type NodeChange,
  nodePath,
  patchIfUnchanged,
  patchNode,
  REBOOT_ANNOTATIONS,
  UNCORDON,
  wantsReboot,
} from "../../kube/drain/cordon.ts";
import { isReady, type Node } from "../../kube/types.ts";
import { nextInTurn, postpone } from "./choice.ts";
import type { RebootContext } from "./context.ts";
import { drive } from "./drive.ts";
import { LockShare } from "./lock-share.ts";
import { type Lease, readLease, type Turn, writeTurn } from "./turn.ts";

/** By then a node that read its leave just before that was taken back has gone down, for any gate to see. */
const REVOKED_MS = 2 * 60_000;
/** With the API away for this long the lock is let go, so that `apply` can repair the cluster. */
const BLIND_MS = 90_000;

/** One controller's part in OS reboots. Every controller runs one, and the Lease orders them. */
export class RebootCoordinator {
  readonly #share = new LockShare();
  #driving: { readonly id: string; readonly stop: AbortController; readonly isInLease: boolean } | undefined;
  #seenAt = 0;

  /** If no turn is under way: tidies up after the last, or begins the next and drives it until its node may reboot. */
  async begin(context: RebootContext): Promise<void> {
    const { client, settings, self, plane, now } = context;
    const lease = await readLease(client);
    if (!lease || lease.turn) return;
    const nodes = await client.list<Node>("/api/v1/nodes");
    const turnOf = ({ metadata, status }: Node, stage: Turn["stage"], ms: number): Turn => {
      const [node, boot] = [metadata.name, status?.nodeInfo?.bootID ?? ""];
      return { version: 1, id: randomUUID(), node, boot, driver: self.name, stage, until: now() + ms, votes: [] };
    };
    const stray = nodes.find(mayReboot);
    if (stray) return void (await writeTurn(client, lease, turnOf(stray, "revoked", REVOKED_MS)));
    if (await prune(context, lease, nodes)) return;

    const node = await nextInTurn(context, nodes);
    if (!node) return;
    const turn = turnOf(node, "draining", settings.drain.timeoutMs + 4 * settings.drain.patienceMs);
    const steps = planOsReboots([node], nodes, [...plane.controllers, ...plane.etcdMachines]);
    const stop = new AbortController();
    this.#driving = { id: turn.id, stop, isInLease: false };
    try {
      if (!(await writeTurn(client, lease, turn))) return;
      this.#driving = { id: turn.id, stop, isInLease: true };
      await drive({ ...context, signal: AbortSignal.any([context.signal, stop.signal]) }, turn, steps);
    } catch (error) {
      if (stop.signal.aborted) return;
      if (!(error instanceof BootkeelError) || error instanceof KubeError) throw error;
      // Another controller may end the turn before this one's own `follow` has seen that.
      if (error.code === "reboot.called-off") return context.log.info(error.message);
      await postpone(context, turn.node, [error.message, ...error.evidence].join("; "));
    } finally {
      this.#driving = undefined;
    }
  }

  /** Holds this controller's part of the lock while a turn lasts, and ends a turn that is over or has gone wrong. */
  async follow(context: RebootContext): Promise<void> {
    const { client, self, now } = context;
    // Taken before the Lease is read, so that neither is judged by a later state of the other.
    const driving = this.#driving;
    const lease = await readLease(client).catch(async (error: unknown) => {
      if (now() - this.#seenAt > BLIND_MS) await this.#share.release();
      throw error;
    });
    this.#seenAt = now();
    const turn = lease?.turn;
    if (driving?.isInLease && driving.id !== turn?.id) driving.stop.abort();
    if (!lease || !turn) return this.#share.release();

    const holds = await this.#share.hold(context, turn);
    const node = await client.get<Node>(nodePath(turn.node));
    if (!node || (node.status?.nodeInfo?.bootID !== turn.boot && isReady(node))) return finish(context, lease, turn);
    if (turn.stage === "revoked") {
      if (mayReboot(node)) await callOff(context, lease, turn, "its leave came late");
      else if (now() > turn.until) await finish(context, lease, turn);
      return;
    }
    const isAbandoned = turn.driver === self.name && ![driving?.id, this.#driving?.id].includes(turn.id);
    const reason = holds ? await reasonToEnd(context, turn, node, isAbandoned) : "a command has the cluster's lock";
    if (reason) {
      if (this.#driving?.id === turn.id) this.#driving.stop.abort();
      return callOff(context, lease, turn, reason);
    }
    if (!turn.votes.includes(self.name)) await writeTurn(client, lease, { ...turn, votes: [...turn.votes, self.name] });
  }
}

async function reasonToEnd(
  context: RebootContext,
  turn: Turn,
  node: Node,
  isAbandoned: boolean,
): Promise<string | undefined> {
  const isUp = node.status?.nodeInfo?.bootID === turn.boot;
  if (context.now() > turn.until) {
    if (isUp && isReady(node)) await postpone(context, turn.node, "it did not reboot in time");
    return "its time is up";
  }
  if (!isUp) return undefined;
  if (!wantsReboot(node)) return "it no longer asks";
  if (!mayReboot(node)) return isAbandoned ? "it was not given leave" : undefined;
  if (turn.driver !== context.self.name) return undefined;
  // The node may take minutes to ask again, and the cluster does not stand still.
  const target = serverNamed(context.plane, turn.node);
  if (target) await handOverLead(context.plane, target);
  if (!node.spec?.unschedulable) return "its cordon was lifted";
  return target && safetyProblem(context.plane, target, { stopsEtcd: true });
}

async function callOff(context: RebootContext, lease: Lease, turn: Turn, reason: string): Promise<void> {
  const { client, log, now } = context;
  log.info(`the reboot of ${turn.node} is called off: ${reason}`);
  if (turn.stage === "draining") return finish(context, lease, turn);
  await patchNode(client, turn.node, (node) =>
    mayReboot(node) ? { annotations: { [REBOOT_ANNOTATIONS.granted]: null } } : undefined,
  );
  await writeTurn(client, lease, { ...turn, stage: "revoked", until: now() + REVOKED_MS });
}

async function finish(context: RebootContext, lease: Lease, turn: Turn): Promise<void> {
  const { client, log } = context;
  if (!(await writeTurn(client, lease, undefined))) return;
  const [free, node] = [await readLease(client), await client.get<Node>(nodePath(turn.node))];
  if (node && node.status?.nodeInfo?.bootID !== turn.boot) log.info(`${turn.node} is back`);
  if (free && node) await prune(context, free, [node]);
}

/** Puts back the nodes that a turn has left out of service, once they are Ready. Says whether there were any. */
async function prune({ client }: RebootContext, free: Lease, nodes: readonly Node[]): Promise<boolean> {
  const changes = nodes.filter(isReady).flatMap((node) => {
    const change = leftoversOf(node);
    return change ? [{ node, change }] : [];
  });
  if (changes.length === 0) return false;
  // A turn that began after the nodes were read may have made that very cordon.
  if (free.turn || (await readLease(client))?.resourceVersion !== free.resourceVersion) return true;
  for (const { node, change } of changes) await patchIfUnchanged(client, node, change);
  return true;
}

function leftoversOf(node: Node): NodeChange | undefined {
  if (mayReboot(node)) return undefined;
  const { anyway, ...others } = REBOOT_ANNOTATIONS;
  const has = (key: string): boolean => node.metadata.annotations?.[key] !== undefined;
  const stale = wantsReboot(node) || !Object.values(others).some(has) ? [] : Object.values(REBOOT_ANNOTATIONS);
  const cordon = isCordonedFor(node, "os-reboot") ? UNCORDON : undefined;
  if (!cordon && stale.length === 0) return undefined;
  return { ...cordon, annotations: { ...cordon?.annotations, ...Object.fromEntries(stale.map((key) => [key, null])) } };
}
