import { createReadStream, createWriteStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { BadInput, type BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import { DEFAULT_ENGINE, refusal, tryDocker } from "../../host/docker/engine.ts";

const GZIP_MAGIC = 0x1f8b;

/** The path of a plain tar of `source`, which is written to `spare` unless it is one already. */
export async function archiveOf(source: string, spare: string, task: Task): Promise<string> {
  if ((await stat(source).catch(() => undefined))?.isFile()) {
    try {
      if (!(await isGzip(source))) return source;
      await pipeline(createReadStream(source), createGunzip(), createWriteStream(spare), { signal: task.signal });
      return spare;
    } catch (error) {
      task.signal.throwIfAborted();
      const details = { where: source, fix: "Save the image again." };
      throw new BadInput("image.unreadable", `it cannot be read: ${messageOf(error)}`, details);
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
  return new BadInput("image.not-found", message, { where: source, fix });
}
