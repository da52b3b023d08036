import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { asBoolean } from "../../config/schema/scalars.ts";
import { badSnippet } from "../ignition/parse.ts";
import type { Fragment, Unit } from "../ignition/spec.ts";

type Storage = NonNullable<Fragment["storage"]>;
type Filesystem = NonNullable<Storage["filesystems"]>[number];

/** Takes `with_mount_unit` out, and says which file systems had it. */
export function takeMountRequests(config: JsonObject): { rest: JsonObject; mounted: readonly boolean[] } {
  const { storage } = config;
  if (!isJsonObject(storage) || !Array.isArray(storage.filesystems)) return { rest: config, mounted: [] };
  const taken = storage.filesystems.map((entry: Json) => {
    if (!isJsonObject(entry)) return { entry, mounted: false };
    const { withMountUnit, ...rest } = entry;
    const mounted = asBoolean(withMountUnit);
    return typeof mounted === "boolean" ? { entry: rest, mounted } : { entry, mounted: false };
  });
  return {
    rest: { ...config, storage: { ...storage, filesystems: taken.map(({ entry }) => entry) } },
    mounted: taken.map(({ mounted }) => mounted),
  };
}

/** Ignition mounts a file system only while it runs itself. What the snippet says of the same unit wins. */
export function withMountUnits(config: Fragment, mounted: readonly boolean[], origin: string): Fragment {
  const { storage = {} } = config;
  const made = (storage.filesystems ?? [])
    .filter((_, index) => mounted[index])
    .map((one) => unitFor(one, storage, origin));
  if (made.length === 0) return config;
  const own = config.systemd?.units ?? [];
  const units = [
    ...made.map((unit) => ({ ...unit, ...own.find(({ name }) => name === unit.name) })),
    ...own.filter(({ name }) => !made.some((unit) => unit.name === name)),
  ];
  return { ...config, systemd: { units } };
}

function unitFor(
  { device, format, path, mountOptions = [] }: Filesystem,
  { luks = [] }: Storage,
  origin: string,
): Unit {
  const needsNetwork = luks.some(
    ({ name, clevis }) =>
      clevis?.tang?.length && [`/dev/mapper/${name}`, `/dev/disk/by-id/dm-name-${name}`].includes(device),
  );
  const options = [...mountOptions, ...(needsNetwork ? ["_netdev"] : [])];
  const what = [`What=${device}`, ...(options.length > 0 ? [`Options=${options.join(",")}`] : [])];
  const unit = (name: string, lines: readonly string[], target: string): Unit => ({
    name,
    enabled: true,
    contents: [...lines, "", "[Install]", `RequiredBy=${target}.target`, ""].join("\n"),
  });
  if (format === "swap") return unit(`${escapePath(device)}.swap`, ["[Swap]", ...what], "swap");
  if (!path) throw badSnippet(origin, `${device} has with_mount_unit but no path`, "Say where it is mounted.");
  const check = `systemd-fsck@${escapePath(device)}.service`;
  const lines = ["[Unit]", `Requires=${check}`, `After=${check}`, "", "[Mount]", `Where=${path}`, ...what];
  return unit(`${escapePath(path)}.mount`, [...lines, `Type=${format}`], needsNetwork ? "remote-fs" : "local-fs");
}

/** As `systemd-escape --path`, for a path in its simplest form. */
export function escapePath(path: string): string {
  const hex = (text: string): string => Buffer.from(text).toString("hex").replace(/../g, "\\x$&");
  return (
    path
      .slice(1)
      .replace(/^\.|[^\w:./]/gu, hex)
      .replaceAll("/", "-") || "-"
  );
}
