import { createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import * as z from "zod";
import { BootkeelError } from "../../base/errors.ts";
import { jsonObjectIn } from "../../base/json.ts";
import { CHANNEL_KEY_PREFIX } from "../../config/scalars.ts";
import { type Blob, IMAGE_NAMES, PROGRAM_NAMES, type Release } from "../release.ts";
import { byName } from "../source.ts";

const FORMAT = 1;
/** So that nothing else that the same key has signed can pass for a feed. */
const PURPOSE = "bootkeel feed 1\n";

export const FEED_FILE = "feed.json";

/** One release that a channel has. */
export interface FeedEntry {
  readonly release: Release;
  /** By a `CachedArtifact`'s id. */
  readonly blobs: Readonly<Record<string, Omit<Blob, "path">>>;
}

export interface Feed {
  /** ISO 8601. A cluster never goes back to an earlier feed. */
  readonly written: string;
  /** The lock file that pins these releases. */
  readonly lock: string;
  readonly entries: readonly FeedEntry[];
}

const word = z.string().regex(/^[\w./:@+-]+$/);
const program = z.looseObject({ version: word, directory: z.string().regex(/^\/opt\/bootkeel(\/\w[\w.+-]*){2}$/) });
const image = z.looseObject({ version: word, reference: word, storeName: word, executable: word });

// Checked although it is signed, since these words become paths on every machine.
const outline = z.object({
  written: z.iso.datetime(),
  lock: z.string(),
  entries: z.array(
    z.object({
      release: z.object({
        kubernetes: z.string().regex(/^\d+\.\d+\.\d+$/),
        origin: z.enum(["upstream", "packages"]),
        capabilities: z.object({}),
        programs: z.object(byName(PROGRAM_NAMES, () => program)),
        images: z.object(byName(IMAGE_NAMES, () => image)),
      }),
      blobs: z.record(z.string(), z.object({ sha256: z.string().regex(/^[0-9a-f]{64}$/), size: z.int().min(0) })),
    }),
  ),
});

const envelope = z.object({
  version: z.int().min(1),
  signed: z.string().default(""),
  signature: z.string().default(""),
});

/** Beneath the channel's folder. */
export function blobPath(sha256: string): string {
  return `blobs/${sha256}`;
}

/** The usual advice for a failed download is about mirrors and the lock file, which play no part here. */
export function throwAsChannelFailure(error: unknown): never {
  if (!(error instanceof BootkeelError) || error.code === "release.cache-unwritable") throw error;
  const fix = "Check that every machine reaches operator.channel.url, and that the whole folder is there.";
  const { message, where, evidence } = error;
  throw new BootkeelError("channel.unreadable", message, { where, evidence, fix, cause: error });
}

export function publicKeyText(privateKey: KeyObject): string {
  return CHANNEL_KEY_PREFIX + createPublicKey(privateKey).export({ format: "jwk" }).x;
}

/** The signature is in the same file, so that a server never shows one without the other. */
export function signFeed(feed: Feed, privateKey: KeyObject): string {
  const signed = JSON.stringify(feed);
  const signature = sign(null, Buffer.from(PURPOSE + signed), privateKey).toString("base64");
  return `${JSON.stringify({ version: FORMAT, signature, signed }, null, 2)}\n`;
}

/** Reads nothing of the feed until its signature has been verified. */
export function openFeed(text: string, publicKey: string, where: string): Feed {
  const damaged = (why: string): BootkeelError =>
    new BootkeelError("channel.damaged", `this is not a feed: ${why}`, {
      where,
      fix: "Check operator.channel.url, and write the channel again with `bootkeel channel write`.",
    });
  const { data } = envelope.safeParse(jsonObjectIn(text));
  if (!data) throw damaged("it is not the JSON that Bootkeel writes");
  if (data.version !== FORMAT) {
    const message = `the feed has format ${data.version}, and this cluster reads format ${FORMAT}`;
    throw new BootkeelError("channel.too-new", message, { where, fix: "Run `bootkeel apply` with a newer Bootkeel." });
  }
  const jwk = { kty: "OKP", crv: "Ed25519", x: publicKey.slice(CHANNEL_KEY_PREFIX.length) };
  const key = createPublicKey({ key: jwk, format: "jwk" });
  if (!verify(null, Buffer.from(PURPOSE + data.signed), key, Buffer.from(data.signature, "base64"))) {
    throw new BootkeelError("channel.bad-signature", "the feed's signature does not match operator.channel.publicKey", {
      where,
      fix: "Nothing in it is used. Find out who changed it, or write it again with the right key.",
    });
  }
  const feed: unknown = jsonObjectIn(data.signed);
  const [issue] = outline.safeParse(feed).error?.issues ?? [];
  if (issue) throw damaged(`it is damaged at ${issue.path.join(".") || "its top"}`);
  return feed as Feed;
}
