import { basename } from "node:path";
import type { PinChange } from "../../operations/lock.ts";
import { action } from "../command.ts";
import { counted } from "../display/style.ts";

export const lock = action({
  usage: "lock",
  summary: "Pin the versions and digests that the cluster file needs",
  details: "It writes NAME.lock beside the file and touches no machine: the next apply rolls out what changed.",
  options: { "--update": "forget the pins, and pin what the source has now" },
  examples: [
    ["bootkeel lock", "Pin what is not pinned yet, so that apply --locked can run"],
    ["bootkeel lock --update", "Move to the newest patch and packages"],
  ],
  async run(session, { update = false }) {
    const { lockCluster } = await import("../../operations/lock.ts");
    const result = await lockCluster(await session.load(), { update, locked: session.common.locked }, session.task);
    const { path, release, changes } = result;
    const outcome = changes.length === 0 ? "nothing changed" : `${counted(changes.length, "pin")} changed`;
    const summary = `${basename(path)} pins Kubernetes ${release.kubernetes} from ${release.origin}: ${outcome}.`;
    session.result(result, () => [...changes.flatMap(replacementLine), summary].join("\n"));
  },
});

/** Only pins that were replaced are worth a line each. */
function replacementLine({ key, before, after }: PinChange): string[] {
  const short = (pin: string): string => basename(pin.split(" ")[0] ?? "").replace(/(sha256:\w{12})\w+/, "$1");
  return before && after ? [`${key}: ${short(before)} -> ${short(after)}`] : [];
}
