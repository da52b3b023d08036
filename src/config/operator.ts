/** The release operator and the node controller. `{}` turns them on. */
export interface OperatorSettings {
  readonly channel?: Channel;
}

/** A folder that `bootkeel channel write` wrote, on a web server. */
export interface Channel {
  /** With no final slash. */
  readonly url: string;
  /** `ed25519:` and the key's 32 bytes in base64url. */
  readonly publicKey: string;
}

export const CHANNEL_KEY_PREFIX = "ed25519:";
