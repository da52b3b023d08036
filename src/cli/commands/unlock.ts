import { action } from "../command.ts";
import { harmless } from "../display/style.ts";

export const unlock = action({
  usage: "unlock",
  summary: "Break the lock of a run that has died",
  details: "A run that is still alive stops before its next disruptive step.",
  examples: [["bootkeel unlock", "Say who holds the lock, ask, and break it"]],
  async run(session) {
    const loaded = await session.load();
    session.requireConfirmable();
    const operation = await import("../../operations/unlock.ts");
    const confirm = session.asking("Break the lock?", (holders: readonly string[]) =>
      harmless(`The cluster is locked by ${holders.join(" and ")}.`),
    );
    const result = await operation.unlock(loaded, { ...session.common, confirm });
    session.result(result, () => (result.holders.length > 0 ? "Broke the lock." : "Nobody holds the lock."));
  },
});
