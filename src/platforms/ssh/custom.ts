import { BootkeelError, messageOf } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { among, notAmong } from "../../base/named.ts";
import { allOf } from "../../base/promises.ts";
import type { CustomPlatform, CustomPlatformContext } from "../../config/custom-platform.ts";
import { type Platform, surveyOf } from "../platform.ts";

/** The ssh platform, with machines that the user's own code makes and deletes. */
export function withCustomMachines(ssh: Platform, custom: CustomPlatform, clusterId: string): Platform {
  async function call<T>(what: string, task: Task, work: (context: CustomPlatformContext) => Promise<T>): Promise<T> {
    try {
      return await work({ clusterId, signal: task.signal });
    } catch (cause) {
      task.signal.throwIfAborted();
      throw new BootkeelError("platform.custom-failed", `the custom platform could not ${what}: ${messageOf(cause)}`, {
        fix: "Mend the cause, and make the same call again to carry on.",
        cause,
      });
    }
  }
  const existing = (task: Task): ReturnType<CustomPlatform["list"]> =>
    call("list its machines", task, (context) => custom.list(context));
  const removeAll = (found: readonly { readonly name: string }[], task: Task): Promise<unknown> =>
    allOf(found.map(({ name }) => call(`remove ${name}`, task, (context) => custom.remove(name, context))));

  return {
    ...ssh,
    ownsMachines: true,
    async survey(machines, task) {
      const runs = new Map((await existing(task)).map(({ name, running }) => [name, running]));
      return surveyOf(machines, ({ name }) => (!runs.has(name) ? "missing" : runs.get(name) ? undefined : "stopped"));
    },
    async start(machines, task) {
      // A machine that is made anew has a new host key.
      await ssh.remove(notAmong(machines, await existing(task)), task);
      await allOf(
        machines.map(({ name, role, address, group }) =>
          call(`start ${name}`, task, (context) => custom.start({ name, role, address, group }, context)),
        ),
      );
    },
    async remove(machines, task) {
      await removeAll(among(machines, await existing(task)), task);
      await ssh.remove(machines, task);
    },
    async destroy(task) {
      await removeAll(await existing(task), task);
      await ssh.destroy(task);
    },
  };
}
