import { json } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { AGENT_CONFIG_PATH, AGENT_STATE_DIRECTORY } from "../render/agent-config.ts";
import { readAgentConfig, runAgent } from "./agent.ts";
import { roleLog } from "./log.ts";
import { exec } from "./system.ts";

const BACKUP_TIMEOUT_MS = 3_600_000;

const { values } = parseArgs({
  options: {
    config: { type: "string", default: AGENT_CONFIG_PATH },
    state: { type: "string", default: AGENT_STATE_DIRECTORY },
    healthy: { type: "boolean", default: false },
    backup: { type: "boolean", default: false },
    "try-bucket": { type: "boolean", default: false },
    "registry-login": { type: "string" },
  },
});

async function main(): Promise<void> {
  if (values["registry-login"]) {
    const { registryLogin } = await import("./cloud/registry-login.ts");
    const asked = (await json(process.stdin)) as { image: string };
    return console.log(JSON.stringify(await registryLogin(JSON.parse(values["registry-login"]), asked)));
  }
  const config = await readAgentConfig(values.config);
  if (values.healthy) {
    const { healthyProcesses } = await import("./self-hosting/answers.ts");
    console.log((await healthyProcesses(config)).join("\n"));
    return;
  }
  if (values["try-bucket"]) {
    return config.backup && (await import("./backup/attempt.ts")).tryBucket(config.machine, config.backup);
  }
  if (values.backup && config.backup) {
    const { attemptBackup } = await import("./backup/attempt.ts");
    console.log(await attemptBackup(config.machine, config.backup));
    return;
  }
  // A process of its own gives back the memory that a backup takes, and cannot hold up an approval.
  const attemptBackup = async (): Promise<string> =>
    (await exec([process.execPath, ...process.argv.slice(1), "--backup"], "", BACKUP_TIMEOUT_MS)).trim();
  // The agent has nothing to undo, so SIGTERM may simply end it.
  await runAgent(config, { stateDirectory: values.state, attemptBackup }, new AbortController().signal);
}

main().catch((error: unknown) => {
  roleLog(values.backup ? "backup" : "agent").failure(error);
  process.exit(1);
});
