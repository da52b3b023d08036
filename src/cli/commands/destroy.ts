import { action } from "../command.ts";
import { counted, harmless } from "../display/style.ts";

export const destroy = action({
  usage: "destroy",
  summary: "Remove the cluster and its data",
  details:
    "It removes only what Bootkeel made: volumes and backups stay on your own machines. deletionProtection in the file stops it.",
  options: { "--delete-volumes": "on a cloud, also delete the volumes that its disk driver made" },
  examples: [
    ["bootkeel destroy", "List the machines and claims, ask, and remove the cluster"],
    ["bootkeel destroy -f test.yaml --yes", "Remove a test cluster from a script"],
  ],
  async run(session, { deleteVolumes }) {
    const loaded = await session.load({ toDestroy: true });
    const { name } = loaded.cluster;
    session.requireConfirmable();
    const operation = await import("../../operations/destroy/index.ts");
    const confirm = (machines: readonly string[], data: readonly string[]): Promise<boolean> => {
      const where = machines.length > 0 ? ` from ${machines.join(", ")}` : "";
      session.show((paint) =>
        paint("red", `Removes cluster ${name} and its objects${where}, and then its state folder.`),
      );
      session.show(() => data.map(harmless).join("\n"));
      return session.confirm("Destroy it?");
    };
    const result = await operation.destroy(loaded, { ...session.common, confirm, deleteVolumes });
    const { length } = result.machines;
    session.result(result, () =>
      length === 0 ? `No machine held cluster ${name}.` : `Removed cluster ${name} from ${counted(length, "machine")}.`,
    );
  },
});
