import { existsSync } from "node:fs";
import type { Step } from "../../engine/step.ts";
import type { Recovery } from "../../operations/self-hosting/recover.ts";
import { action, type Group, usageError } from "../command.ts";
import { stepsUnder } from "../display/steps.ts";
import { restore } from "./backup.ts";

const EFFECTS: Readonly<Record<Recovery["from"], string>> = {
  checkpoints: "the control plane stops, and starts again from the last pods that were healthy there",
  state:
    "the control plane starts again as the cluster file has it. Edits made with kubectl are undone, and the file's other pending settings are applied, addons aside",
};

const recover = action({
  usage: "recover",
  summary: "Bring the control plane back when no API server answers",
  details: "From checkpoints it needs no key. Only a backup replaces etcd's data, as `backup restore` does.",
  options: {
    "--from <source>": "checkpoints (the default if self-hosted), state, or the path of a backup",
    "--allow-remove <machine>...": "with a backup, let it wipe this machine",
  },
  examples: [
    ["bootkeel control-plane recover", "Run the last pods that were healthy"],
    ["bootkeel control-plane recover --from state", "Write the control plane anew, and keep its data"],
  ],
  async run(session, { from, allowRemove }) {
    if (from !== undefined && from !== "checkpoints" && from !== "state") {
      if (!existsSync(from)) throw usageError(`--from ${from} is no file`, "Give checkpoints, state or a backup.");
      await restore.run(session, { allowRemove }, [from]);
      return;
    }
    const loaded = await session.load();
    session.requireConfirmable();
    const { recoverControlPlane } = await import("../../operations/self-hosting/recover.ts");
    const confirm = (recovery: Recovery, steps: readonly Step[]): Promise<boolean> => {
      session.show(() => planText(recovery, steps));
      return session.confirm("Recover it?");
    };
    const done = await recoverControlPlane(loaded, { from, confirm, ...session.common });
    const next = done.from === "checkpoints" ? " `bootkeel apply` puts its workloads back as the file has them." : "";
    session.result(done, () => `The control plane serves on ${done.controllers.join(", ")}.${next}`);
  },
});

export const controlPlane: Group = {
  usage: "control-plane",
  summary: "Repair the control plane",
  commands: [recover],
};

function planText({ from, controllers, unreachable }: Recovery, steps: readonly Step[]): string {
  return [
    `${controllers.join(", ")}: ${EFFECTS[from]}.`,
    ...(unreachable.length > 0 ? [`${unreachable.join(", ")}: does not answer, and is left alone.`] : []),
    ...stepsUnder(from === "state" ? "The first steps:" : "The steps:", steps),
  ].join("\n");
}
