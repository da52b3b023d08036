import { type BootkeelError, ErrorList, hasCode, onFailure } from "../../base/errors.ts";
import { controllersOf, machineLabel } from "../../config/machine.ts";
import { STATE_COPY_PATH } from "../../engine/machine/install-manifest.ts";
import { parseStateFile, type StateFile } from "../../state/format.ts";
import type { Session } from "../session/types.ts";
import { readClusterFiles } from "./machine-files.ts";

/** Whether machines were refused only because they have seen a later state. */
export function isStale(error: unknown): boolean {
  return error instanceof ErrorList ? error.errors.every(isStale) : hasCode(error, "state.stale");
}

/** The controllers' copies of the state, the latest first. `onNone` is told of each controller that gives none. */
export async function stateCopies(
  session: Session,
  onNone?: (controller: string, error: BootkeelError) => void,
): Promise<{ from: string; text: string; file: StateFile }[]> {
  const found = controllersOf(session.machines).map((controller) =>
    readClusterFiles(session, controller, [STATE_COPY_PATH])
      .then(([text = ""]) => ({ from: controller.name, text, file: parseStateFile(text, machineLabel(controller)) }))
      .catch(onFailure((error) => void onNone?.(controller.name, error))),
  );
  return (await Promise.all(found)).flatMap((copy) => copy ?? []).sort((a, b) => b.file.generation - a.file.generation);
}

/** Takes the controllers' latest copy of the state if it only follows on from the folder's, and says whether it did. */
export async function catchUp(session: Session): Promise<boolean> {
  const [latest] = await stateCopies(session);
  if (!latest || !(await session.state.fastForward(latest.text))) return false;
  const message = `The state folder was behind, and has caught up from ${latest.from}. If the cluster file is as old, pull it before you apply.`;
  session.task.emit({ type: "warning", message });
  return true;
}
