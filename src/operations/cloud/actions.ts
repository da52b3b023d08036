import { durationMs } from "../../base/duration.ts";
import { GENERATION_LABEL } from "../../config/boot.ts";
import type { Cluster } from "../../config/cluster.ts";
import { whyNodeNotReady } from "../../engine/actions/nodes.ts";
import { deleteWithPods } from "../../engine/backup/restore-actions.ts";
import type { CloudAction } from "../../engine/step.ts";
import { nodePath } from "../../kube/drain/cordon.ts";
import { refuseUnmanagedPods } from "../../kube/drain/pods.ts";
import { cordonNode } from "../../kube/drain.ts";
import type { Node } from "../../kube/types.ts";
import { awaitBoot, tryLogin } from "../../platforms/await-login.ts";
import { amendment, shrinkingGroups } from "../../platforms/cloud/guard.ts";
import type { Change } from "../../platforms/cloud/infrastructure.ts";
import { type Group, groupName } from "../../platforms/cloud/model.ts";
import { BOOT_MS } from "../../platforms/cloud/platform.ts";
import type { Planned } from "../session/make-plan.ts";
import { guardVolumes } from "../volumes/guard.ts";
import { desiredGroups, type GroupChanges, groupChanges } from "./desired.ts";
import { type CloudSession, refreshed } from "./session.ts";
import { awaitZones, nodeNamesOf, nodesOf, placedNearDisks } from "./volumes.ts";
import { isOfGroup } from "./zones.ts";

/** An instance gives no sign of life until it has been made, has booted and has fetched its programs. */
const PATIENCE_FACTOR = 5;

/** The executor of one round's cloud actions. `saved` is OpenTofu's plan. */
export function cloudActions(opened: CloudSession, { plan }: Planned, saved?: Change): Planned["cloud"] {
  return async (action: CloudAction, task): Promise<void> => {
    const session = { ...opened, task };
    const { infrastructure, connections, state } = session;
    const changes = (withTokens = false): GroupChanges =>
      groupChanges(
        infrastructure.requireModel().groups,
        desiredGroups(session, state.pki, plan.kubernetes, withTokens),
      );
    const groups =
      infrastructure.model?.groups.filter((each) => "group" in action && groupName(each) === action.group) ?? [];
    const nodes = await nodeNamesOf(session, groups);
    switch (action.kind) {
      case "runOpenTofu": {
        if (!saved) throw new TypeError("OpenTofu has saved no plan");
        await guardVolumes(session, await nodeNamesOf(session, shrinkingGroups(saved)));
        const unmade = session.machines.filter(({ name }) => !infrastructure.outputs?.instances[name]);
        await infrastructure.apply(saved, task);
        // A connection that was asked for while a machine had no instance leads nowhere.
        for (const machine of unmade) await connections.disconnect(machine);
        return;
      }
      case "awaitController":
        await connections.close();
        return awaitController(refreshed(session), saved?.remaking ?? []);
      case "addGroups": {
        const coming = await placedNearDisks(session, changes(true));
        return infrastructure.amend(() => amendment(infrastructure, { coming }, task), task);
      }
      case "awaitGroup":
        for (const group of groups) await awaitNodes(session, group, action.count);
        return;
      case "cordonGroup":
        await awaitZones(session, changes());
        await guardVolumes(session, nodes);
        return connections.withApi(async (client) => {
          await refuseUnmanagedPods(client, nodes);
          for (const name of nodes) await cordonNode(client, name);
        }, task.signal);
      case "deleteGroup":
        if (nodes.some((name) => !action.drained.includes(name)))
          return task.emit({
            type: "notice",
            message: `${action.group} has a new Node, and stays until that is drained.`,
          });
        await guardVolumes(session, nodes);
        await infrastructure.amend(() => amendment(infrastructure, { groups }, task), task);
        for (const name of await nodeNamesOf(session, groups))
          await connections.withApi((client) => client.delete(nodePath(name)), task.signal);
        return;
      case "nameInstances":
        return nameInstances(session);
      case "forgetEndedInstances":
        return forgetEndedInstances(session);
      default:
        return action satisfies never;
    }
  };
}

export function readyIn(nodes: readonly Node[], { network }: Cluster): number {
  return nodes.filter((node) => !whyNodeNotReady(node.metadata.name, node, network.provider !== "none")).length;
}

/** Each Node that becomes Ready starts the wait anew. */
async function awaitNodes(session: CloudSession, group: Group, count = group.pool.count): Promise<void> {
  const [{ name }, { cluster }] = [group.pool, session.loaded];
  const fix =
    `Read the activity of the group ${groupName(group)} and its instances' consoles in the cloud, and ` +
    "`journalctl -u bootkeel-agent` on a control-plane node. No old instance has been touched, and running the command again resumes.";
  const timeoutMs = PATIENCE_FACTOR * durationMs(cluster.rollout.patience);
  let most = 0;
  const reason = async (): Promise<string | undefined> => {
    const [before, now] = [most, readyIn(await nodesOf(session, [group]), cluster)];
    most = Math.max(before, now);
    return now > before ? undefined : `${now} of ${count} Nodes are Ready`;
  };
  while (most < count) await awaitBoot({ where: `pool ${name}`, timeoutMs, reason, fix }, session.task);
}

/** A new rule takes some seconds to apply, and a new bastion must boot. */
function awaitController(
  { connections, platform, loaded, task }: CloudSession,
  remade: readonly string[],
): Promise<void> {
  const reason = async (): Promise<string | undefined> => {
    const refusals = await Promise.all(connections.controllers.map((each) => tryLogin(platform.connect(each), task)));
    return refusals.includes(undefined) ? undefined : (refusals[0]?.message ?? "the cloud has no control-plane node");
  };
  const fix =
    "Check that the platform's allow.ssh has this computer's address, and that the control-plane nodes run. If they are lost, use `bootkeel backup restore`.";
  const timeoutMs = remade.length > 0 ? BOOT_MS : durationMs(loaded.cluster.rollout.patience);
  return awaitBoot({ where: "the control-plane nodes", timeoutMs, reason, fix }, task);
}

export function nameInstances({ connections, infrastructure, task }: CloudSession): Promise<void> {
  return connections.withApi(async (client) => {
    for (const { metadata, spec } of await client.list<Node>("/api/v1/nodes")) {
      const providerID = infrastructure.outputs?.instances[metadata.name]?.providerID;
      if (providerID && !spec?.providerID) await client.mergePatch(nodePath(metadata.name), { spec: { providerID } });
    }
  }, task.signal);
}

/**
 * A restored Node of a group that is no more would hold its pods for minutes, and pass for the new group's. A named
 * machine's provider ID cannot change, so its Node goes too, and the next plan makes it anew.
 */
export function forgetEndedInstances({ connections, infrastructure, task }: CloudSession): Promise<void> {
  const { model, outputs, setting } = infrastructure;
  const hasEnded = (node: Node): boolean => {
    if (node.metadata.labels?.[GENERATION_LABEL])
      return model?.groups.every((group) => !isOfGroup(node, group)) ?? false;
    const [was, is] = [node.spec?.providerID, outputs?.instances[node.metadata.name]?.providerID];
    return setting.settings.controllerManager && Boolean(was && is) && was !== is;
  };
  return connections.withApi(async (client) => {
    for (const { metadata } of (await client.list<Node>("/api/v1/nodes")).filter(hasEnded))
      await deleteWithPods(client, metadata.name);
  }, task.signal);
}
