import { AGENT_CONFIG_PATH } from "../render/agent-config.ts";
import { readAgentConfig, runAgent } from "./agent.ts";
import { roleLog } from "./log.ts";

// systemd sets STATE_DIRECTORY for a unit with StateDirectory=.
const stateDirectory = process.env.STATE_DIRECTORY ?? "/var/lib/bootkeel/agent";

// The agent has nothing to undo, so SIGTERM may simply end it.
readAgentConfig(process.argv[2] ?? AGENT_CONFIG_PATH)
  .then((config) => runAgent(config, stateDirectory, new AbortController().signal))
  .catch((error: unknown) => {
    roleLog("agent").failure(error);
    process.exit(1);
  });
