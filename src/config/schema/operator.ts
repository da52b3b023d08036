import { CHANNEL_KEY_PREFIX } from "../scalars.ts";
import { url } from "./addresses.ts";
import { mapping } from "./collections.ts";
import { matching, refuse, text } from "./scalars.ts";

const folderUrl = url("https", "http").transform((value, context) => {
  const { username, password, search, hash } = new URL(value);
  if (!username && !password && !search && !hash) return value.replace(/\/+$/, "");
  const fix = "Give the folder's plain address. Every machine can read it, and the signature protects what it holds.";
  return refuse(context, "holds a user, a password or a query", fix);
});

// The value is never shown, since a private key could have been pasted.
const publicKey = text.transform(
  (value, context) =>
    matching(new RegExp(`^${CHANNEL_KEY_PREFIX}[\\w-]{43}$`))(value.trim()) ??
    refuse(context, "is not a channel's public key", "Paste the line that `bootkeel channel key` prints."),
);

export const operator = mapping({
  channel: mapping({
    url: folderUrl.describe("Where machines reach the folder that `bootkeel channel write` wrote."),
    publicKey: publicKey.describe("The key that must have signed its feed, as `bootkeel channel key` prints it."),
  })
    .optional()
    .describe("Where the operator finds the updates on offer."),
});
