import { PassThrough } from "node:stream";
import { BootkeelError } from "../../../src/base/errors.ts";
import type { Host } from "../../../src/host/host.ts";
import type { SimulatedMachine, World } from "./world.ts";

interface Stage {
  world: World;
  /** Told of each point at which a run could be killed. */
  moment: (label: string) => void;
  /** How long all sleeps so far would have taken. */
  sleptMs: number;
}

export function emptyWorld(): World {
  return { machines: {}, members: [], lastMemberId: 0, objects: {}, backups: [], inService: false };
}

/** What the stand-ins act on. A test file runs one simulation at a time. */
export const stage: Stage = { world: emptyWorld(), moment: () => {}, sleptMs: 0 };

export function machineAt(label: string): SimulatedMachine {
  const machine = stage.world.machines[label.split(" ")[0] ?? ""];
  if (machine?.up) return machine;
  throw new BootkeelError("host.unreachable", "it does not answer", { where: label });
}

export class Tunnel extends PassThrough {
  label = "";
}

/** Runs no script. The lock's is answered as by a controller that nobody else has locked. */
export function simulatedHost({ label }: { readonly label: string }): Host {
  return {
    label,
    run: async (script) => ({
      code: 0,
      stdout: machineAt(label) && script.includes("echo taken") ? "taken" : "",
      stderr: "",
    }),
    dial: async () => Object.assign(new Tunnel(), { label }),
    interactive: async () => 1,
    close: async () => {},
  };
}

export function memoised<In, Out>(pure: (input: In) => Out): (input: In) => Out {
  const results = new Map<string, Out>();
  return (input) => {
    const key = JSON.stringify(input);
    const result = results.get(key) ?? pure(input);
    results.set(key, result);
    return result;
  };
}
