import { sha256 } from "../base/digest.ts";
import { BootkeelError } from "../base/errors.ts";
import type { Pki } from "../pki/pki.ts";
import { joinPki, macOf, parseStateFile, RESTORE_STATE, type StateFile } from "./format.ts";
import { readIdentities, whyNoKeyFits } from "./identity.ts";
import { openVault, type Vault } from "./vault.ts";

export interface OpenedState {
  readonly text: string;
  readonly file: StateFile;
  /** Absent while locked. */
  readonly vault: Vault | undefined;
  readonly pki: Pki | undefined;
}

/** Parses a state file and, if one of this user's identities fits, decrypts and verifies it. */
export async function openState(text: string, where: string): Promise<OpenedState> {
  const file = parseStateFile(text, where);
  const opened = await openVault(file.secrets, await readIdentities());
  const tampered = (): BootkeelError =>
    new BootkeelError("state.tampered", "the state file was changed by something other than Bootkeel", {
      where,
      fix: RESTORE_STATE,
    });
  if (opened === "damaged") throw tampered();
  const vault = opened === "locked" ? undefined : opened;
  if (vault && macOf(file, vault.macKey) !== file.mac) throw tampered();

  const read = (digest: string): string => {
    if (!vault) throw lockedError(where, file.recipients);
    const value = vault.secrets[digest];
    if (value === undefined || sha256(value) !== digest) throw tampered();
    return value;
  };
  return { text, file, vault, pki: file.trust === undefined ? undefined : joinPki(file.trust, read) };
}

export function lockedError(where: string, recipients: readonly string[]): BootkeelError {
  return new BootkeelError("state.locked", `the cluster's secrets are needed, and ${whyNoKeyFits()}`, {
    where,
    evidence: recipients.map((recipient) => `encrypted to ${recipient}`),
    fix: "Set BOOTKEEL_KEY_FILE to one of those keys, or have one of their holders run `bootkeel state recipients add`.",
  });
}
