import { BootkeelError, messageOf } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { allOf } from "../../base/promises.ts";
import type { CustomPlatform, CustomPlatformContext } from "../../config/custom-platform.ts";
import type { Platform } from "../platform.ts";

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
  const existing = async (task: Task): Promise<Map<string, boolean>> => {
    const found = await call("list its machines", task, (context) => custom.list(context));
    return new Map(found.map(({ name, running }) => [name, running]));
  };
  const removeAll = (names: readonly string[], task: Task): Promise<unknown> =>
    allOf(names.map((name) => call(`remove ${name}`, task, (context) => custom.remove(name, context))));

  return {
    ...ssh,
    ownsMachines: true,
    async survey(machines, task) {
      const running = await existing(task);
      const names = machines.map(({ name }) => name);
      return {
        missing: names.filter((name) => !running.has(name)),
        stopped: names.filter((name) => running.get(name) === false),
      };
    },
    async start(machines, task) {
      const running = await existing(task);
      // A machine that is made anew has a new host key.
      await ssh.remove(
        machines.filter(({ name }) => !running.has(name)),
        task,
      );
      await allOf(
        machines.map(({ name, role, address, group }) =>
          call(`start ${name}`, task, (context) => custom.start({ name, role, address, group }, context)),
        ),
      );
    },
    async remove(machines, task) {
      const running = await existing(task);
      await removeAll(
        machines.map(({ name }) => name).filter((name) => running.has(name)),
        task,
      );
      await ssh.remove(machines, task);
    },
    async destroy(task) {
      await removeAll([...(await existing(task)).keys()], task);
      await ssh.destroy(task);
    },
  };
}
