import { access, constants, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { BadInput, type BootkeelError, messageOf } from "../../base/errors.ts";
import { ignoreInGit, keepOutOfGit } from "../../base/git.ts";

/** Where a new backup goes, given a new file's name or a folder. Git will not take it from there. */
export async function destination(out: string, defaultName: string): Promise<string> {
  const isFolder = (await stat(out).catch(() => undefined))?.isDirectory();
  const path = isFolder ? resolve(out, defaultName) : resolve(out);
  const refusal = (message: string): BootkeelError =>
    new BadInput("backup.bad-destination", message, {
      where: path,
      fix: "Give --out a new file's name, or a folder that exists.",
    });
  if (!isFolder && out.endsWith("/")) throw refusal("there is no such folder");
  if (await stat(path).catch(() => undefined)) throw refusal("a backup never replaces a file");
  await access(dirname(path), constants.W_OK).catch((error: unknown) => {
    throw refusal(`the backup cannot be written there: ${messageOf(error)}`);
  });
  // One line serves all that have the usual ending, and a draft that a killed run leaves.
  if (path.endsWith(".backup")) await ignoreInGit(dirname(path), ["/*.backup", "/*.backup.draft"]);
  else await keepOutOfGit(path);
  return path;
}
