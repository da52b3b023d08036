import { sha256 } from "../../base/digest.ts";
import type { Machine } from "../../config/machine.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { READ, rule } from "../addons/parts.ts";
import type { Context } from "../context.ts";
import { agentUser } from "../leaves.ts";
import type { Manifest } from "../machine-config.ts";
import { clusterGrant, systemObject } from "../manifests/objects.ts";
import { definitions } from "./definitions.ts";
import { GROUP, poolNameOf, STAMP, STAMP_KEY } from "./names.ts";
import { savedInputOf } from "./saved-input.ts";

/** Adds the operator's own objects to the release's. They come first, as its run level is the lowest. */
export function withOperator(context: Context, manifests: Manifest[]): Manifest[] {
  if (!context.operator) return manifests;
  const objects = [...definitions(), ...context.machines.flatMap(nodeGrant)];
  const { boot, ...savedInput } = savedInputOf(context);
  // Addons' images are known only once these objects are.
  const rendered = [savedInput, boot?.systems, sha256(context.operator.code), objects, manifests];
  const data = { [STAMP_KEY]: sha256(JSON.stringify(rendered)) };
  const stamp = systemObject(STAMP.apiVersion, STAMP.kind, STAMP.metadata.name, { data });
  return [{ name: "operator", objects: [stamp, ...objects] }, ...manifests];
}

/** An agent reads its own configuration and its pool's, and answers for no other machine. */
function nodeGrant(machine: Machine): KubeObject[] {
  const user = agentUser(machine.name);
  return clusterGrant(user, { kind: "User", name: user }, [
    rule(GROUP, "machineconfigs", READ, [machine.name]),
    rule(GROUP, "machineconfigs/status", ["patch"], [machine.name]),
    rule(GROUP, "machinepools", ["get"], [poolNameOf(machine)]),
  ]);
}
