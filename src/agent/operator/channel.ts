import { BootkeelError } from "../../base/errors.ts";
import type { Channel } from "../../config/cluster.ts";
import type { Payload } from "../../engine/operator/updates.ts";
import { pathTo } from "../../release/feed/choose.ts";
import { FEED_FILE, type Feed, openFeed, throwAsChannelFailure } from "../../release/feed/feed.ts";
import { Lock } from "../../release/lock.ts";
import { noPins, parseLock } from "../../release/lock-format.ts";
import { documentOf, openHttp, retrying } from "../../release/remote/http.ts";
import { replayValues } from "../../render/operator/saved-input.ts";
import type { LocalState } from "./local-state.ts";

/** `lastWritten` is that of the last feed that was accepted, so that nobody can serve a withdrawn release again. */
export async function fetchFeed(
  { savedInput }: LocalState,
  channel: Channel,
  lastWritten: string | undefined,
  signal: AbortSignal,
): Promise<Feed> {
  // The unit's environment has the proxy and the CAs.
  const http = openHttp({ ...savedInput.cluster, proxy: undefined, machineDefaults: {} }, replayValues({}));
  const url = `${channel.url}/${FEED_FILE}`;
  const text = await retrying(signal, async () => documentOf(await http({ url, signal }))).catch(throwAsChannelFailure);
  const feed = openFeed(text.toString(), channel.publicKey, url);
  if (lastWritten === undefined || Date.parse(feed.written) >= Date.parse(lastWritten)) return feed;
  throw new BootkeelError("channel.stale", `the feed is from ${feed.written}, and one from ${lastWritten} was seen`, {
    where: url,
    fix: "Write the channel again. If that later time is wrong, delete the ClusterVersion, and the operator makes it anew.",
  });
}

/** The next release on the way to `wanted`. */
export function nextPayload({ savedInput, installed }: LocalState, desired: string, feed: Feed | undefined): Payload {
  const [entry] = feed ? pathTo(desired, installed.release, feed.entries, !savedInput.cluster.etcd.external) : [];
  if (!feed || !entry) {
    throw new BootkeelError("operator.not-offered", `there is no channel to take ${desired} from`, {
      fix: `Set operator.channel and run \`bootkeel apply\`, or set spec.version back to ${installed.release.kubernetes}.`,
    });
  }
  // Backups hold the lock file, so that a restore installs these very releases.
  const own = installed.lockText === "" ? noPins() : parseLock(installed.lockText, "the cluster's lock file");
  return { ...entry, lockText: new Lock("", own, true).over(parseLock(feed.lock, FEED_FILE)).text() };
}
