import { action } from "../command.ts";
import { counted } from "../display/style.ts";

const SECRETS = {
  none: "without keys or credentials",
  tokens: "with join tokens in infra/, which git will ignore: keep it private",
  keys: "with keys and credentials, which git will ignore: keep it private",
} as const;

export const render = action({
  usage: "render",
  summary: "Write every machine's files and the manifests to a folder",
  details: "It works offline and without root, and makes or reuses the state folder's secrets.",
  options: {
    "--out <dir>": "the folder to write to (required)",
    "--include-secrets": "also write keys and credentials",
  },
  examples: [["bootkeel render --out assets", "See what would be on the machines"]],
  async run(session, options) {
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/render/index.ts")]);
    const result = await operation.render(loaded, { ...session.common, ...options });
    const secrets = SECRETS[result.secrets];
    session.result(result, () => `Wrote ${counted(result.files, "file")} to ${result.directory}, ${secrets}.`);
  },
});
