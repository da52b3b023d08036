import { existsSync } from "node:fs";
import { chmod } from "node:fs/promises";
import { join } from "node:path";
import type { Task } from "../../base/events.ts";
import { viaDraft } from "../../base/files.ts";
import type { QemuSettings } from "../../config/cluster.ts";
import type { Os } from "../../config/os.ts";
import { resolvePath } from "../../config/values.ts";
import { readLock } from "../../release/lock.ts";
import { fetchImage, type OsImage, pinImages } from "../../release/os-images.ts";
import { openRemote } from "../../release/upstream/remote.ts";
import type { PlatformContext } from "../platform.ts";
import { filesOf, requireProgram, runProgram, type Vm } from "./vm.ts";

/** The image that VMs' disks start from. It is unpacked into `folder`, since they would not survive a cleared cache. */
export async function baseImage(
  { loaded, values, locked = false }: PlatformContext,
  settings: QemuSettings,
  { os, folder }: { readonly os: Os; readonly folder: string },
  task: Task,
): Promise<string> {
  if (settings.image) return resolvePath(loaded, settings.image);
  const [lock, remote] = [await readLock(loaded, locked), openRemote(loaded.cluster, values)];
  const [image] = (await pinImages(lock, remote, os, ["vm"], task.signal)) as [OsImage];
  await lock.save();
  const base = join(folder, `${os.name}-${image.digest.replace(/^\w+:/, "").slice(0, 16)}.qcow2`);
  if (existsSync(base)) return base;
  const unpack = requireProgram(image.url.endsWith(".bz2") ? "bzip2" : "xz");
  const packed = await fetchImage(remote, image, task);
  await viaDraft(base, (draft) =>
    runProgram("sh", ["-c", '"$0" -dc <"$1" >"$2"', unpack, packed, draft], "unpack the OS image"),
  );
  return base;
}

/** A VM exists from the moment that its disk has its name. */
export async function makeDisk(vm: Vm, base: string, { diskGiB }: QemuSettings): Promise<void> {
  const { disk } = filesOf(vm);
  const fix = "Check platform.qemu.image, and that there is room for the VMs' disks.";
  const info = JSON.parse(await runProgram("qemu-img", ["info", "-U", "--output=json", base], `read ${base}`, fix));
  const size = Math.max(diskGiB * 2 ** 30, info["virtual-size"]);
  await viaDraft(disk, async (draft) => {
    const create = ["create", "-q", "-f", "qcow2", "-F", info.format, "-b", base, draft, String(size)];
    await runProgram("qemu-img", create, `make the disk of ${vm.id}`, fix);
    await chmod(draft, 0o600);
  });
}
