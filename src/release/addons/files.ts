import { rename } from "node:fs/promises";
import { join } from "node:path";
import { digestOfFile, sha256 } from "../../base/digest.ts";
import { BootkeelError, hasCode } from "../../base/errors.ts";
import { tracked } from "../../base/events.ts";
import { incompleteBundle, unpackFile } from "../bundle/source.ts";
import { cachedBlob, inScratch } from "../cache.ts";
import { vanishedPin } from "../lock.ts";
import type { Blob } from "../release.ts";
import { mirrored, proxiesOf, shownUrl } from "../remote/route.ts";
import { withoutCredentials } from "../tools.ts";
import { pullChart, type RemoteChart } from "./helm.ts";
import type { AddonSource } from "./source.ts";

/** A manifest from a URL, pinned at first use. */
export function manifestFile(source: AddonSource, wanted: { url: string; sha256?: string }): Promise<Blob> {
  const { signal } = source.task;
  const key = pinName(wanted.url);
  if (wanted.sha256 && !source.offline) source.lock.pin("files", key, `sha256:${wanted.sha256.replace("sha256:", "")}`);
  return pinnedFile(source, key, async (destination) => {
    const { remote, saveFile } = await source.online();
    const url = remote.locate(wanted.url);
    await saveFile(remote.http, url, destination, signal).catch((error: unknown) => {
      const vanished = hasCode(error, "release.not-found") && source.lock.get("files", key);
      throw vanished ? vanishedPin(key, [`asked ${shownUrl(url)}`]) : error;
    });
  });
}

/** A chart's archive from its repository, pinned at first use. */
export function chartFile(source: AddonSource, chart: RemoteChart): Promise<Blob> {
  const key = `${pinName(chart.repo)} ${chart.name} ${chart.version}`;
  return pinnedFile(source, key, async (destination) => {
    const { cluster, values } = (await source.online()).remote;
    const proxies = proxiesOf(cluster, values, process.env);
    const repo = mirrored(chart.repo, cluster.kubernetes.mirrors);
    await pullChart({ ...chart, repo }, { destination, proxies, signal: source.task.signal });
  });
}

/** A query may hold a token, and may also choose the file, so its digest stands for it. */
function pinName(url: string): string {
  return withoutCredentials(url).replace(/\?(.*)/, (_, query: string) => `?sha256:${sha256(query).slice(0, 16)}`);
}

async function pinnedFile(source: AddonSource, key: string, fetch: (to: string) => Promise<void>): Promise<Blob> {
  const { lock, task } = source;
  const pinned = lock.get("files", key);
  if (source.bundle) {
    const bundle = source.bundle();
    const digest = pinned ?? bundle.pins.files.get(key);
    const file = bundle.index.files.find((each) => `sha256:${each.sha256}` === digest);
    if (!file) throw incompleteBundle(bundle, key, digest ?? key);
    return unpackFile(bundle, file, task);
  }
  const fetchAndPin = async (destination: string): Promise<string> => {
    if (source.offline) {
      throw new BootkeelError("addon.not-fetched", `${key} has not been fetched`, { fix: "Run `bootkeel lock`." });
    }
    await tracked(task, { id: `release:${key}`, summary: `download ${key}` }, () => fetch(destination));
    const digest = `sha256:${await digestOfFile(destination)}`;
    lock.pin("files", key, digest);
    return digest;
  };
  if (pinned) return cachedBlob(`addon ${pinned}`, task.signal, async (path) => void (await fetchAndPin(path)));
  lock.expectChange(key);
  return inScratch(async (scratch) => {
    const fetched = join(scratch, "file");
    return cachedBlob(`addon ${await fetchAndPin(fetched)}`, task.signal, (path) => rename(fetched, path));
  });
}
