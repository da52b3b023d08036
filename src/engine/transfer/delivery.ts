import { createReadStream } from "node:fs";
import pLimit from "p-limit";
import type { Task } from "../../base/events.ts";
import { quote } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import { runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import type { Blob } from "../../release/release.ts";
import type { Step } from "../step.ts";

export const TRANSFERS_A_MACHINE = 3;

/** One archive on its way to one machine. */
export interface Delivery {
  readonly blob: Blob;
  /** From `staging`. */
  readonly staging: string;
  /** Reads the archive from standard input. */
  readonly script: string;
  /** Completes "could not ...". */
  readonly what: string;
  /** Machines need Node.js to pass the others on. */
  readonly isNode?: boolean;
}

/** A step on its machine. */
export interface Recipient {
  readonly machine: Machine;
  readonly host: Host;
  readonly step: Step;
  readonly task: Task;
  readonly sharing?: { deliver(recipient: Recipient, deliveries: readonly Delivery[]): Promise<void> };
}

/** Gets an archive for each of `items`, and has the machine take it. */
export async function deliver<T>(
  context: Recipient,
  items: readonly T[],
  prepare: (item: T) => Promise<Delivery>,
): Promise<void> {
  const { host, task, sharing } = context;
  const limit = pLimit(TRANSFERS_A_MACHINE);
  if (sharing) return sharing.deliver(context, await limit.map(items, prepare));
  await limit.map(items, async (item) => {
    const { blob, staging, script, what } = await prepare(item);
    const stdin = () => createReadStream(blob.path, { highWaterMark: 1 << 20 });
    await runChecked(host, `${staging}\n${script}`, what, { signal: task.signal, stdin });
  });
}

/** Makes `$stage` beside the destination, never under /tmp, and clears what a killed run left there. */
export function staging(folder: string, name: string): string {
  const stem = quote(`${folder}/.incoming-${name}`);
  // Once Bootkeel has gone, any output kills the shell, and dash then skips its EXIT trap.
  return `set -eu; umask 022; trap 'exit 1' PIPE
mkdir -p ${quote(folder)}; rm -rf ${stem}.*
stage=$(mktemp -d ${stem}.XXXXXX); trap 'rm -rf "$stage"' EXIT`;
}

/** Streams standard input into `consumer` and checksums it on the way, so that the archive itself takes no disk. */
export function verified(blob: Blob, consumer: string, undo = ":"): string {
  return `mkfifo "$stage/copy"
sha256sum < "$stage/copy" > "$stage/sum" &
tee "$stage/copy" | { ${consumer}; cat > /dev/null; }
wait
read -r sum _ < "$stage/sum"
[ "$sum" = ${blob.sha256} ] || { ${undo} || :; echo 'what arrived does not match its checksum' >&2; exit 1; }`;
}
