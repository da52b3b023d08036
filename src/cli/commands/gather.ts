import { action } from "../command.ts";

export const gather = action({
  usage: "gather",
  summary: "Collect logs, configuration and events in one archive, without secrets",
  details: "A machine that does not answer is named and left out.",
  options: { "--out <file>": "where to write it (default: NAME-TIME.tar.gz)" },
  examples: [["bootkeel gather --out report.tar.gz", "Make an archive to read, or to attach to a report"]],
  async run(session, { out }) {
    const { gather } = await import("../../operations/gather/index.ts");
    const { common, task } = session;
    const result = await gather(await session.load(), { ...common, out });
    for (const [name, reason] of Object.entries(result.missing)) {
      task.emit({ type: "warning", message: `The archive has nothing from ${name}: ${reason}` });
    }
    session.result(result, () => `Wrote ${result.archive}`);
  },
});
