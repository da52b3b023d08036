import { readFileSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { BootkeelError } from "../base/errors.ts";
import { runLocal } from "../base/process.ts";
import { Secret } from "../base/secret.ts";
import { type Machine, machineLabel } from "../config/machine.ts";
import { Connections } from "../engine/run/connections.ts";
import { withDeadline } from "../host/deadline.ts";
import type { Host, RunOptions, RunResult } from "../host/host.ts";
import type { AgentIdentity } from "../render/agent-config.ts";
import { ETCD_CLIENT } from "../render/components/apiserver.ts";
import { PATHS } from "../render/paths.ts";
import { latestPair } from "./connect.ts";

/** The machine that this runs on, as root. */
export function localHost(label: string): Host {
  return {
    label,
    run: (script, options = {}) => withDeadline(label, options, (signal) => run(script, { ...options, signal })),
    dial: async (address, port) => connect({ host: address, port, noDelay: true }),
    interactive: () => Promise.reject(new TypeError("there is no terminal here")),
    close: async () => {},
  };
}

/** The script may hold keys, so it goes by way of a private folder in memory and not as an argument. */
async function run(script: string, { signal, stdin, stdout }: RunOptions): Promise<RunResult> {
  const folder = await mkdtemp("/run/bootkeel-script-");
  try {
    await writeFile(join(folder, "script"), script);
    const input = typeof stdin === "function" ? stdin() : stdin;
    return await runLocal("/bin/sh", [join(folder, "script")], { signal, stdin: input, stdout, cwd: "/" });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** A machine as a controller reaches it: ports at its own address, and scripts only if it is that controller itself. */
function directHost(machine: Machine, isOwn: boolean): Host {
  const local = localHost(machineLabel(machine));
  return {
    ...local,
    run: (script, options = {}) =>
      isOwn
        ? withDeadline(local.label, options, (signal) => runLocal("sh", [], { stdin: script, signal }))
        : Promise.reject(new TypeError(`a control-plane node runs nothing on ${machine.name}`)),
    dial: (_loopback, port) => local.dial(machine.address, port),
  };
}

/** Each API server and etcd member at its own address, with this controller's certificates as they are on disk. */
export function directConnections(identity: AgentIdentity, own?: string): Connections {
  const connections = new Connections({ connect: (machine) => directHost(machine, machine.name === own) });
  connections.credentials = {
    leaf(id) {
      const { cert, key } = latestPair(id === "installer" ? identity : ETCD_CLIENT);
      return { cert, key: Secret.of(key) };
    },
    authority: (name) => ({
      bundle: readFileSync(name === "etcd" ? PATHS.etcdCa : PATHS.ca, "utf8"),
      // Whoever removed the installer's binding meant it, so a machine never breaks the glass.
      get signer(): never {
        const fix = "Run `bootkeel apply`.";
        throw new BootkeelError("operator.needs-apply", "the user bootkeel:installer has lost its rights", { fix });
      },
    }),
  };
  return connections;
}
