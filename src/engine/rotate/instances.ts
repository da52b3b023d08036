import { BootkeelError } from "../../base/errors.ts";
import { type ConfigMap, isReady, type Node } from "../../kube/types.ts";
import { INVENTORY_PATH, MEMBERS_KEY } from "../../render/join/names.ts";
import { withApi } from "../actions/context.ts";
import type { ActionOf } from "../actions/traits.ts";
import { firstFew } from "../actions/waiting.ts";
import { openMembers } from "../inventory-format.ts";
import { type RotationContext, stageReached } from "./stage.ts";

/** Holds a stage back while a working instance would be locked out by the next. */
export async function requireNewInstances(
  context: RotationContext,
  { generations, advice }: ActionOf<"requireNewInstances">,
): Promise<void> {
  const { state, task } = context;
  const since = Date.parse(await stageReached(context));
  const [inventory, nodes] = await withApi(context, (client) =>
    Promise.all([client.get<ConfigMap>(INVENTORY_PATH), client.list<Node>("/api/v1/nodes")]),
  );
  const working = new Set(nodes.filter(isReady).map(({ metadata }) => metadata.name));
  const old = openMembers(inventory?.data?.[MEMBERS_KEY])
    .filter(({ name, admitted }) => working.has(name) && Date.parse(admitted) < since)
    .filter(({ generation }) => !generations.some((each) => each === generation))
    .map(({ name }) => name);
  if (old.length === 0) return;

  if (state.pki?.rotation?.stage === "drop-old") {
    const message = `These instances still trust the old CA: ${firstFew(old).join(", ")}. ${advice}.`;
    return task.emit({ type: "warning", message });
  }
  throw new BootkeelError("rotate.instances-remain", "the next stage would lock out instances that joined earlier", {
    evidence: firstFew(old),
    fix: `${advice}, then run \`bootkeel rotate resume\`. The cluster works meanwhile.`,
  });
}
