import { OWN_ARCH } from "../../base/arch.ts";
import { BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { buildImage } from "../assemble/build.ts";
import { unpackDeb } from "../assemble/deb.ts";
import { IMAGE_RECIPES } from "../assemble/recipes.ts";
import { cachedTree } from "../cache.ts";
import type { Lock } from "../lock.ts";
import type { Arch, Image } from "../release.ts";
import { unexpectedAnswer } from "../remote/http.ts";
import { isExact, minorOf, seriesOf } from "../table.ts";
import { KUBERNETES_DOWNLOADS, OFFICIAL_IMAGES, OFFICIAL_PROGRAMS, tagOf, type Versions } from "./catalogue.ts";
import { fetchPinned, publishedDigest } from "./files.ts";
import { findImageDigest } from "./images.ts";
import { keepalivedPackages } from "./keepalived.ts";
import type { Remote } from "./remote.ts";

// The upstream source loads this one file, and with it the HTTP client, only when it has to go to the network.
export { saveFile } from "../remote/http.ts";
export { fetchPinned, packProgram, publishedDigest } from "./files.ts";
export { findImageDigest, pullImage } from "./images.ts";
export { openRemote } from "./remote.ts";

const PROBE_MS = 5000;

/** The newest patch of a minor version. A mirror without the marker file gets the newest in the table. */
export async function newestPatch(remote: Remote, minor: string, signal: AbortSignal): Promise<string> {
  const marker = `${KUBERNETES_DOWNLOADS}/stable-${minor}.txt`;
  const text = await remote.text(marker, signal).catch((error: unknown) => {
    if (hasCode(error, "release.not-found")) return seriesOf(minor).newest;
    throw error;
  });
  const version = /^v?(\d+\.\d+\.\d+)$/.exec(text.trim())?.[1];
  if (version && minorOf(version) === minor) return version;
  throw unexpectedAnswer(remote.locate(marker), `a version of Kubernetes ${minor}`);
}

/** Why upstream's download server or registry is of no use from here, if one is. */
export async function upstreamProblem(
  remote: Remote,
  version: string,
  versions: Versions,
  task: Task,
): Promise<string | undefined> {
  const signal = AbortSignal.any([task.signal, AbortSignal.timeout(PROBE_MS)]);
  const { pause } = OFFICIAL_IMAGES;
  const downloads = async (): Promise<unknown> => {
    const kubernetes = isExact(version) ? version : await newestPatch(remote, version, signal);
    const files = OFFICIAL_PROGRAMS.kubelet.downloads({ ...versions, kubernetes }, OWN_ARCH);
    return Promise.all(files.map((file) => publishedDigest(remote, file, signal)));
  };
  try {
    await Promise.all([downloads(), findImageDigest(remote, pause.name, tagOf(pause, versions), signal)]);
    return undefined;
  } catch (error) {
    task.signal.throwIfAborted();
    if (signal.aborted) return `no answer within ${PROBE_MS / 1000} s`;
    if (error instanceof BootkeelError && !error.badInput) return messageOf(error);
    throw error;
  }
}

export async function assembleKeepalived(
  remote: Remote,
  wanted: { readonly lock: Lock; readonly image: Image; readonly arch: Arch; readonly id: string },
  destination: string,
  task: Task,
): Promise<void> {
  const trees: string[] = [];
  for (const [url, digest] of keepalivedPackages(wanted.lock).filter(([url]) => url.endsWith(`_${wanted.arch}.deb`))) {
    const file = await fetchPinned(remote, { url, digest }, wanted.id, task);
    trees.push(await cachedTree(digest, task.signal, (tree) => unpackDeb(file, tree, task.signal)));
  }
  await buildImage(destination, IMAGE_RECIPES.keepalived, trees, wanted);
}
