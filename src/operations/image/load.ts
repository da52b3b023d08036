import { createReadStream } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { BootkeelError, onFailure } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import type { Machine } from "../../config/machine.ts";
import { FIND_CTR } from "../../engine/machine/scripts.ts";
import { factsOf } from "../../engine/observed.ts";
import { lastLines, runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import { inScratch } from "../../release/cache.ts";
import { throwAll } from "../session/guards.ts";
import { observeOwnMachines } from "../session/observe.ts";
import { machineNamed, memberMachines, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { archiveOf } from "./archive.ts";

const UPLOADS_AT_ONCE = 8;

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
  return withSession(loaded, options, { installed: true }, async (session) => {
    const { task, connections } = session;
    const machines = chosenMachines(session, options.machines ?? []);
    return inScratch(async (scratch) => {
      const archives: Archive[] = [];
      for (const [index, source] of sources.entries()) {
        archives.push({ source, path: await archiveOf(source, join(scratch, `${index}.tar`), task) });
      }
      const observation = await observeOwnMachines(session, machines, []);
      const images = new Set<string>();
      const errors = await pLimit(UPLOADS_AT_ONCE).map(machines, async (machine): Promise<BootkeelError[]> => {
        const step = { id: `image:${machine.name}`, machine: machine.name, summary: `load ${sources.join(", ")}` };
        const host = connections.host(machine);
        if (!factsOf(observation, machine.name)?.running.kubelet) return [notLoaded(host, machine)];
        return tracked(task, step, async () => {
          for (const archive of archives) for (const name of await importOn(host, archive, task)) images.add(name);
          return [];
        }).catch(onFailure((error) => [error]));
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
  return memberMachines(session).filter(({ role }) => role !== "etcd");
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
