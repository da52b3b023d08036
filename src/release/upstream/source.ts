import { hasCode } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import { allOf } from "../../base/promises.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { UserValues } from "../../config/loaded.ts";
import { COMPONENT_NAMES } from "../../config/versions.ts";
import { cachedBlob } from "../cache.ts";
import type { Lock } from "../lock.ts";
import { ARCHITECTURES, type ArtifactSource, type Release } from "../release.ts";
import { imagesNeededBy, type Source } from "../source.ts";
import { isExact } from "../table.ts";
import {
  type Download,
  OFFICIAL_IMAGES,
  OFFICIAL_PROGRAMS,
  type OfficialProgram,
  tagOf,
  type Versions,
} from "./catalogue.ts";
import { describeUpstream, taggedName, versionsOf } from "./describe.ts";
import { keepalivedPackages } from "./keepalived.ts";
import type { Remote } from "./remote.ts";

export type Online = typeof import("./online.ts") & { readonly remote: Remote };

export interface UpstreamSource extends Source {
  online(): Promise<Online>;
  /** Asks briefly, and says why upstream does not answer if it does not. */
  problem(version: string, task: Task): Promise<string | undefined>;
}

/** The projects' own downloads and images. */
export function upstreamSource(lock: Lock, cluster: Cluster, values: UserValues): UpstreamSource {
  let connected: Promise<Online> | undefined;
  const online = (): Promise<Online> => {
    connected ??= import("./online.ts").then((module) => ({ ...module, remote: module.openRemote(cluster, values) }));
    return connected;
  };
  return {
    online,
    describe: (version) => describeUpstream(lock, version),
    async resolve(version, task) {
      if (!isExact(version) && !lock.get("versions", `upstream/${version}`)) {
        lock.expectChange(`Kubernetes ${version} from upstream`);
        const { newestPatch, remote } = await online();
        lock.pin("versions", `upstream/${version}`, await newestPatch(remote, version, task.signal));
      }
      await pinRelease({ lock, online }, cluster, versionsOf(lock, version), task);
      return describeUpstream(lock, version);
    },
    artifacts: (release) => artifacts({ lock, online }, release),
    async problem(version, task) {
      const { upstreamProblem, remote } = await online();
      return upstreamProblem(remote, version, versionsOf(lock, version), task);
    },
  };
}

interface Context {
  readonly lock: Lock;
  online(): Promise<Online>;
}

async function pinRelease(context: Context, cluster: Cluster, versions: Versions, task: Task): Promise<void> {
  const { lock, online } = context;
  const programs = Object.values(OFFICIAL_PROGRAMS).filter(
    (program) =>
      !ARCHITECTURES.some((arch) => program.downloads(versions, arch).every(({ url }) => lock.get("files", url))),
  );
  const images = Object.values(OFFICIAL_IMAGES).filter((image) => !lock.get("images", taggedName(image, versions)));
  if (programs.length + images.length > 0) {
    const what = `Kubernetes ${versions.kubernetes} from upstream`;
    lock.expectChange(what);
    const { findImageDigest, remote } = await online();
    await tracked(task, { id: `release:${what}`, summary: `pin ${what}` }, () =>
      allOf([
        ...programs.map((program) => pinProgram(context, program, versions, task)),
        ...images.map(async (image) => {
          const digest = await findImageDigest(remote, image.name, tagOf(image, versions), task.signal);
          lock.pin("images", taggedName(image, versions), digest);
        }),
      ]),
    );
  }
  for (const name of COMPONENT_NAMES) lock.pin("components", `${versions.kubernetes}/${name}`, versions[name]);
  if (imagesNeededBy(cluster).includes("keepalived")) {
    for (const [url, digest] of keepalivedPackages(lock)) lock.pin("files", url, digest);
  }
}

/** Pins every architecture that is there: a mirror may hold only one. */
async function pinProgram(context: Context, program: OfficialProgram, versions: Versions, task: Task): Promise<void> {
  const results = await Promise.allSettled(
    ARCHITECTURES.map((arch) => allOf(program.downloads(versions, arch).map((file) => pinFile(context, file, task)))),
  );
  const failures = results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
  const serious = failures.find((error) => !hasCode(error, "release.not-found"));
  if (serious || failures.length === results.length) throw serious ?? failures[0];
}

async function pinFile({ lock, online }: Context, file: Download, task: Task): Promise<Download & { digest: string }> {
  const pinned = lock.get("files", file.url);
  if (pinned) return { ...file, digest: pinned };
  lock.expectChange(file.url);
  const { publishedDigest, remote } = await online();
  const digest = await publishedDigest(remote, file, task.signal);
  lock.pin("files", file.url, digest);
  return { ...file, digest };
}

function artifacts(context: Context, release: Release): ArtifactSource {
  const { lock, online } = context;
  const versions = versionsOf(lock, release.kubernetes);
  return {
    async program(name, arch, task) {
      const { directory, version } = release.programs[name];
      const files = await allOf(
        OFFICIAL_PROGRAMS[name].downloads(versions, arch).map((file) => pinFile(context, file, task)),
      );
      const id = `release:${directory}:${arch}`;
      return cachedBlob(`upstream ${directory} ${files.map(({ digest }) => digest)}`, task.signal, (path) =>
        tracked(task, { id, summary: `download ${name} ${version} for ${arch}` }, async () => {
          const { fetchPinned, packProgram, remote } = await online();
          const fetched = files.map(async (file) => ({ ...file, file: await fetchPinned(remote, file, id, task) }));
          await packProgram(path, await allOf(fetched));
        }),
      );
    },
    image(name, arch, task) {
      const image = release.images[name];
      const id = `release:${image.storeName}:${arch}`;
      return cachedBlob(`upstream ${arch} ${image.storeName}`, task.signal, (path) =>
        tracked(task, { id, summary: `download the ${name} image for ${arch}` }, async () => {
          const { assembleKeepalived, pullImage, remote } = await online();
          if (name === "keepalived") return assembleKeepalived(remote, { lock, image, arch, id }, path, task);
          const [repository = "", digest] = image.storeName.split("@");
          if (!digest) throw new Error(`${image.reference} was asked for before its release was resolved`);
          return pullImage(remote, { name: repository, digest, arch, id }, path, task);
        }),
      );
    },
  };
}
