import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../../test/harness/loopback.ts";
import { operated } from "../../../test/harness/operator-fixtures.ts";
import { quietTask } from "../../base/events.ts";
import { publicKeyText, signFeed } from "../../release/feed/feed.ts";
import { fetchFeed } from "./channel.ts";

test("a feed that is older than the last one seen is refused, though its signature is good", async () => {
  const key = generateKeyPairSync("ed25519").privateKey;
  const feed = { written: "2026-02-01T00:00:00.000Z", lock: "", entries: [] };
  const server = createServer((_request, response) => response.end(signFeed(feed, key)));
  onTestFinished(() => void server.close());
  const channel = { url: `http://127.0.0.1:${await listen(server)}`, publicKey: publicKeyText(key) };
  const held = (await operated()).held();
  const after = (seen?: string) => fetchFeed(held, channel, seen, quietTask.signal);
  for (const seen of [undefined, "2026-01-01T00:00:00.000Z", feed.written]) expect(await after(seen)).toEqual(feed);
  await expect(after("2026-03-01T00:00:00.000Z")).rejects.toMatchObject({ code: "channel.stale" });
});
