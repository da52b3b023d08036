import { createReadStream, createWriteStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import pLimit from "p-limit";
import { BootkeelError, hasCode, messageOf } from "../base/errors.ts";
import { type Task, tracked } from "../base/events.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import type { Machine } from "../config/machine.ts";
import { lastLines, runChecked } from "../host/checked.ts";
import { DEFAULT_ENGINE, refusal, tryDocker } from "../host/docker/engine.ts";
import type { Host } from "../host/host.ts";
import { factsOf } from "../plan/observed.ts";
import { FIND_CTR } from "../plan/scripts.ts";
import { inScratch } from "../release/cache.ts";
import { requireInstalled, throwAll } from "./guards.ts";
import { type CommonOptions, machineNamed, type Session, withSession } from "./session.ts";
import { surveyMachines } from "./survey.ts";

const UPLOADS_AT_ONCE = 8;
const GZIP_MAGIC = 0x1f8b;

export interface ImageLoadOptions extends CommonOptions {
  /** Without it, every machine that runs pods. */
  readonly machines?: readonly string[];
}

export interface ImageLoadResult {
  /** As pods name them. */
  readonly images: readonly string[];
  readonly machines: readonly string[];
}

/** Puts images on machines. Each source is an archive's path, or else the name of an image that `docker` has. */
export function loadImages(
  loaded: LoadedCluster,
  sources: readonly string[],
  options: ImageLoadOptions = {},
): Promise<ImageLoadResult> {
  return withSession(loaded, options, { state: true }, async (session) => {
    requireInstalled(session);
    const { task, access } = session;
    const machines = chosenMachines(session, options.machines ?? []);
    return inScratch(async (scratch) => {
      const archives: Archive[] = [];
      for (const [index, source] of sources.entries()) {
        archives.push({ source, path: await archiveOf(source, join(scratch, `${index}.tar`), task) });
      }
      const survey = await surveyMachines(session, machines, []);
      const images = new Set<string>();
      const errors = await pLimit(UPLOADS_AT_ONCE).map(machines, async (machine): Promise<BootkeelError[]> => {
        const step = { id: `image:${machine.name}`, machine: machine.name, summary: `load ${sources.join(", ")}` };
        const host = access.host(machine);
        if (!factsOf(survey, machine.name)?.running.kubelet) return [notLoaded(host, machine)];
        try {
          await tracked(task, step, async () => {
            for (const archive of archives) for (const name of await importOn(host, archive, task)) images.add(name);
          });
          return [];
        } catch (error) {
          if (error instanceof BootkeelError) return [error];
          throw error;
        }
      });
      throwAll("image.incomplete", "machines did not get the images", errors.flat());
      return { images: [...images], machines: machines.map(({ name }) => name) };
    });
  });
}

function chosenMachines(session: Session, names: readonly string[]): Machine[] {
  if (names.length > 0) return [...new Set(names.map((name) => machineNamed(session, name)))];
  for (const { name } of session.loaded.cluster.pools.filter(({ join }) => join)) {
    const message = `The pool ${name} is left out: its instances join by themselves, so they need the image in a registry.`;
    session.task.emit({ type: "warning", message });
  }
  const recorded = new Set(session.state.record.machines.map(({ name }) => name));
  return session.machines.filter(({ name, role }) => recorded.has(name) && role !== "etcd");
}

function notLoaded(host: Host, { name }: Machine): BootkeelError {
  return new BootkeelError("image.machine-down", "it does not answer, or runs no kubelet", {
    where: host.label,
    fix: `Bring it back with \`bootkeel apply\`, then run the command again with --machine ${name}.`,
  });
}

interface Archive {
  readonly source: string;
  readonly path: string;
}

/** The path of a plain tar of `source`, which is written to `spare` unless it is one already. */
async function archiveOf(source: string, spare: string, task: Task): Promise<string> {
  if ((await stat(source).catch(() => undefined))?.isFile()) {
    try {
      if (!(await isGzip(source))) return source;
      await pipeline(createReadStream(source), createGunzip(), createWriteStream(spare), { signal: task.signal });
      return spare;
    } catch (error) {
      task.signal.throwIfAborted();
      const details = { where: source, fix: "Save the image again.", badInput: true };
      throw new BootkeelError("image.unreadable", `it cannot be read: ${messageOf(error)}`, details);
    }
  }
  if (!/^\w[\w.:/@-]*$/.test(source) || /\.(?:tar|tgz|gz)$/.test(source))
    throw notFound(source, "there is no such file");
  await tracked(task, { id: `image/save/${source}`, summary: `read ${source} from docker` }, async () => {
    const result = await tryDocker(DEFAULT_ENGINE, ["save", "--output", spare, source], task).catch(
      (error: unknown) => {
        throw hasCode(error, "docker.no-client")
          ? notFound(source, "it is no file, and there is no docker to ask")
          : error;
      },
    );
    if (result.code === 0) return;
    const isAbsent = /no such image|does not exist|not known|invalid reference/i.test(result.stderr);
    throw isAbsent
      ? notFound(source, "it is neither a file nor an image that docker has")
      : refusal(DEFAULT_ENGINE, `save ${source}`, result);
  });
  return spare;
}

async function isGzip(path: string): Promise<boolean> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(2), 0, 2, 0).finally(() => file.close());
  return buffer.readUInt16BE() === GZIP_MAGIC;
}

function notFound(source: string, message: string): BootkeelError {
  const fix = "Give a name that `docker images` lists, or the path of an archive from `docker save` or `podman save`.";
  return new BootkeelError("image.not-found", message, { where: source, fix, badInput: true });
}

/** Gives the names of the archive's images. */
async function importOn(host: Host, { source, path }: Archive, { signal }: Task): Promise<string[]> {
  // --local prints the same in containerd 1.7 and 2. Its failure is told apart from the machine's.
  const script = `${FIND_CTR}; "$ctr" -n k8s.io images import --local - 2>&1 || echo refused; cat >/dev/null`;
  const stdin = (): ReturnType<typeof createReadStream> => createReadStream(path, { highWaterMark: 1 << 20 });
  const said = await runChecked(host, script, `import ${source}`, { signal, stdin });
  const names = [...said.matchAll(/^unpacking (\S+) \(.*done$/gm)].map(([, name]) => String(name));
  const isRefused = said.endsWith("refused\n");
  if (names.length > 0 && !isRefused) return names;
  throw new BootkeelError(
    "image.refused",
    isRefused ? `containerd did not take ${source}` : `${source} holds no image with a name`,
    {
      where: host.label,
      evidence: lastLines(said.replace(/refused\n$/, "")),
      fix: "It must be a Docker or OCI archive of a tagged image for this machine's processor, and the disk must have room.",
    },
  );
}
