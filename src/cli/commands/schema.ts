import { action } from "../command.ts";

export const schema = action({
  usage: "schema",
  summary: "Print the cluster file's JSON Schema",
  details: "Editors use it to complete and check keys.",
  examples: [["bootkeel schema > bootkeel.schema.json", "Refresh the schema that init wrote"]],
  async run(session) {
    const { jsonSchema } = await import("../../config/fields.ts");
    session.result(jsonSchema(), () => JSON.stringify(jsonSchema(), null, 2));
  },
});
