import { existsSync } from "node:fs";
import { join } from "node:path";
import { configDirectory } from "../../base/directories.ts";
import { BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import { platformTraits } from "../../config/platforms/index.ts";
import { createIdentity, recipientsIn } from "../../state/identity.ts";
import type { Session } from "../session/types.ts";

export const PUT_AWAY = "`bootkeel state recipients recovery FILE`";

/** Clusters on these are made to be thrown away. */
export function isDisposable({ loaded }: Pick<Session, "loaded">): boolean {
  return platformTraits(loaded.cluster.platform.type).sharesKernel;
}

/**
 * Runs an `apply` so that its first save of the state adds a second recipient, ahead of the controllers' copies and
 * of any backup. It is done once in a cluster's life, and said last, even if the run fails.
 */
export async function withRecoveryKey<T>(session: Session, work: () => Promise<T>): Promise<T> {
  const { state, task } = session;
  if (isDisposable(session) || state.record.recovery || state.recipients.length > 1) return work();
  const path = recoveryPath(state);
  const given = process.env.BOOTKEEL_RECOVERY_RECIPIENT;
  const onRunner = !given && !["", "false", "0"].includes(process.env.CI ?? "");
  state.addAtNextSave(async () => ({ recipient: given || (await recoveryRecipient(path)), onRunner }));
  try {
    return await work();
  } finally {
    if (!given && existsSync(path) && session.state.record.recovery) {
      const made = `Made a recovery key, ${path}. It opens the state and every backup if your own key is lost.`;
      const next = onRunner
        ? `This is a CI runner, whose files may not last. Keep the file as a secret, or make another on your own computer with ${PUT_AWAY}.`
        : `Move it off this computer with ${PUT_AWAY}, or into a password manager.`;
      task.emit({ type: onRunner ? "warning" : "notice", message: `${made} ${next}` });
    }
  }
}

/** Where a cluster's recovery key waits to be put away: outside the cluster's folder, which is committed. */
export function recoveryPath({ name, clusterId }: { readonly name: string; readonly clusterId: string }): string {
  return join(configDirectory(), "recovery", `${name}-${clusterId.slice(0, 8)}.key`);
}

/** Makes the key, or takes the one that an interrupted run has left. */
async function recoveryRecipient(path: string): Promise<string> {
  try {
    const [left] = await recipientsIn(path);
    return left ?? (await createIdentity(path));
  } catch (error) {
    if (!hasCode(error, "EACCES", "EROFS", "EPERM", "ENOENT", "ENOTDIR")) throw error;
    throw new BootkeelError("state.no-recovery-key", `the recovery key cannot be written: ${messageOf(error)}`, {
      where: path,
      fix: "Set XDG_CONFIG_HOME to a folder that you can write, or BOOTKEEL_RECOVERY_RECIPIENT to an age public key.",
    });
  }
}
