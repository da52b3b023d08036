import type { Explanation } from "../../config/explain.ts";
import { action } from "../command.ts";
import { indent, type Paint } from "../display/style.ts";

export const explain = action({
  usage: "explain [key]",
  summary: "Describe a key of the cluster file",
  examples: [
    ["bootkeel explain", "List the top-level keys"],
    ["bootkeel explain network.podCIDR", "Describe one key"],
    ["bootkeel explain machines.ssh", "Look inside a list's items"],
  ],
  async run(session, _options, [key = ""]) {
    const { explainKey } = await import("../../config/explain.ts");
    const explanation = explainKey(key);
    session.result(explanation, (paint) => {
      const keys = explanation.keys.map((child) => indent(entryText(child, paint)));
      return [entryText(explanation, paint), ...keys].join("\n\n");
    });
  },
});

function entryText(entry: Omit<Explanation, "keys">, paint: Paint): string {
  const fallback = entry.default === undefined ? "" : `, default ${JSON.stringify(entry.default)}`;
  const facts = paint("dim", `(${entry.type}${entry.required ? ", required" : fallback})`);
  const wrapped = entry.description.replace(/(?=.{77})(.{1,76}) /g, "$1\n");
  return `${paint("bold", entry.name || "cluster file")} ${facts}\n${indent(wrapped)}`;
}
