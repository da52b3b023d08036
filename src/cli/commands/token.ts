import { durationMs } from "../../base/duration.ts";
import type { Group } from "../command.ts";
import { action } from "../command.ts";

const create = action({
  usage: "create <name>",
  summary: "Print the pointer config from which a machine, or a pool's instance, sets itself up",
  details: "It is an Ignition config with a URL, a CA and a token. Keep it private.",
  options: {
    "--ttl <duration>": "how long the token lasts; the default is boot.tokenLifetime, and for a pool no end",
    "--server <host:port>": "the config server to point at, in place of boot.address or boot.joinEndpoint",
  },
  examples: [
    ["bootkeel token create c1 > c1.ign", "Get a machine's Ignition config"],
    ["bootkeel token create general > user-data.ign", "Get the user data of a pool's instances"],
  ],
  async run(session, { ttl, server }, [name = ""]) {
    const lifetimeMs = ttl === undefined ? undefined : durationMs(ttl);
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/join/tokens.ts")]);
    const pointer = await operation.createToken(loaded, name, { ...session.common, lifetimeMs, server });
    await (await import("../secret-output.ts")).guardStandardOutput(loaded.directory);
    session.result(pointer, () => JSON.stringify(pointer));
  },
});

const revoke = action({
  usage: "revoke <name>",
  summary: "End every token that a machine or a pool has been given",
  details: "Machines that have joined stay in the cluster.",
  examples: [["bootkeel token revoke general", "Stop a pool's leaked token from working"]],
  async run(session, _options, [name = ""]) {
    session.requireConfirmable();
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/join/tokens.ts")]);
    await session.confirm(`Revoke the tokens of ${name}?`);
    const revoked = await operation.revokeToken(loaded, name, session.common);
    session.result({ revoked }, () => `Revoked. For a new token, run: bootkeel token create ${name}`);
  },
});

export const token: Group = {
  usage: "token",
  summary: "Issue and revoke the tokens with which machines join",
  commands: [create, revoke],
};
