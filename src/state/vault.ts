import { randomBytes } from "node:crypto";
import { BadInput, messageOf } from "../base/errors.ts";
import { badIdentityFile } from "./identity.ts";

/** What the state's one age message holds. */
export interface Vault {
  /** Signs the public part. It shares a message with the secrets, so nobody can replace it and keep them. */
  readonly macKey: string;
  /** Values by their SHA-256 digest. */
  readonly secrets: Readonly<Record<string, string>>;
}

/** Encrypts `secrets` with a new MAC key, which a removed recipient has never seen. `sealed` is base64. */
export async function sealVault(
  secrets: Vault["secrets"],
  recipients: readonly string[],
): Promise<{ vault: Vault; sealed: string }> {
  const vault = { macKey: randomBytes(32).toString("hex"), secrets };
  const { Encrypter } = await import("age-encryption");
  const encrypter = new Encrypter();
  for (const recipient of recipients) {
    try {
      encrypter.addRecipient(recipient);
    } catch {
      // It is not quoted, as it may be a private key given by mistake.
      throw new BadInput("state.bad-recipient", "that is not an age recipient", {
        fix: "Give the public key, which starts with age1. `bootkeel state recipients self` prints a user's own.",
      });
    }
  }
  return { vault, sealed: Buffer.from(await encrypter.encrypt(JSON.stringify(vault))).toString("base64") };
}

/** Gives `locked` if no identity fits, and `damaged` if one does and the message is not whole. */
export async function openVault(sealed: string, identities: readonly string[]): Promise<Vault | "locked" | "damaged"> {
  if (identities.length === 0) return "locked";
  const { Decrypter } = await import("age-encryption");
  const decrypter = new Decrypter();
  try {
    for (const identity of identities) decrypter.addIdentity(identity);
  } catch {
    throw badIdentityFile();
  }
  try {
    return JSON.parse(await decrypter.decrypt(Buffer.from(sealed, "base64"), "text")) as Vault;
  } catch (error) {
    return messageOf(error).includes("no identity matched") ? "locked" : "damaged";
  }
}
