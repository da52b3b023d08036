import { posix } from "node:path";
import * as z from "zod";
import { asBoolean } from "../../config/schema/scalars.ts";

// Ignition's specification, 3.0 to 3.6, with the rules whose breach would otherwise show only on a machine's console.

/** Butane's values arrive as text, in which `0644` is octal. */
function asNumber(input: unknown): unknown {
  if (typeof input !== "string" || !/^(?:\d+|0o[0-7]+|0x[\da-f]+)$/.test(input)) return input;
  return /^0[0-7]+$/.test(input) ? Number.parseInt(input, 8) : Number(input);
}

const text = z.string().optional();
const texts = z.array(z.string()).optional();
const flag = z.preprocess(asBoolean, z.boolean()).optional();
const count = z.preprocess(asNumber, z.int().min(0)).optional();
const mode = z.preprocess(asNumber, z.int().min(0).max(0o7777)).optional();
const name = z.string().min(1);
const path = z
  .string()
  .refine((value) => posix.resolve("/", value) === value, "must be an absolute path in its simplest form");
const guid = z.guid().or(z.literal("")).optional();
const many = <T extends z.ZodType>(item: T): z.ZodOptional<z.ZodArray<T>> => z.array(item).optional();

const resource = z
  .strictObject({
    source: z
      .string()
      .regex(/^(?:(?:https?|tftp|s3|gs|arn|data):|$)/, "must be an http, https, tftp, s3, gs, arn or data URL")
      .optional(),
    compression: z.enum(["", "gzip"]).optional(),
    httpHeaders: many(z.strictObject({ name, value: text })),
    verification: z
      .strictObject({
        hash: z
          .string()
          .regex(/^(?:sha256-[\da-f]{64}|sha512-[\da-f]{128})$/i, "must be sha256-HEX or sha512-HEX")
          .optional(),
      })
      .optional(),
  })
  .refine(({ source, verification }) => source !== undefined || !verification?.hash, "has a hash but no source")
  .refine(
    ({ source, httpHeaders }) => !httpHeaders?.length || source?.startsWith("http"),
    "has headers but no http URL",
  );

const owner = z
  .strictObject({ id: count, name: text })
  .refine((given) => given.id === undefined || !given.name, "takes an id or a name, not both")
  .optional();
const node = { path, overwrite: flag, user: owner, group: owner };

const file = z
  .strictObject({ ...node, mode, contents: resource.optional(), append: many(resource) })
  .refine(({ overwrite, contents }) => !overwrite || contents?.source !== undefined, "has overwrite but no contents");

const partition = z
  .strictObject({
    label: z.string().max(36).optional(),
    number: count,
    sizeMiB: count,
    startMiB: count,
    typeGuid: guid,
    guid,
    wipePartitionEntry: flag,
    shouldExist: flag,
    resize: flag,
  })
  .refine(({ number, label }) => number || label, "needs a number or a label");

const LONGEST_LABEL = { ext4: 16, btrfs: 256, xfs: 12, vfat: 11, swap: 15, none: 0 } as const;

const filesystem = z
  .strictObject({
    device: path,
    format: z.enum(["ext4", "btrfs", "xfs", "vfat", "swap", "none"]).optional(),
    path: path.optional(),
    wipeFilesystem: flag,
    label: text,
    uuid: text,
    options: texts,
    mountOptions: texts,
  })
  .refine((given) => given.format !== undefined || Object.keys(given).length === 1, "needs a format")
  .refine(({ format, label = "" }) => !format || label.length <= LONGEST_LABEL[format], "has too long a label");

const luks = z.strictObject({
  name: z.string().regex(/^[^/]+$/, "must hold no slash"),
  device: path,
  keyFile: resource.optional(),
  label: z.string().max(47).optional(),
  uuid: text,
  options: texts,
  discard: flag,
  openOptions: texts,
  wipeVolume: flag,
  clevis: z
    .strictObject({
      tang: many(z.strictObject({ url: z.url({ protocol: /^https?$/ }), thumbprint: name, advertisement: text })),
      tpm2: flag,
      threshold: count,
      custom: z.strictObject({ pin: text, config: text, needsNetwork: flag }).optional(),
    })
    .optional(),
  cex: z.strictObject({ enabled: flag }).optional(),
});

const UNIT_NAME = /^[^/]+\.(?:service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$/;

const unit = z.strictObject({
  name: z.string().regex(UNIT_NAME, "must end in a kind of unit, such as .service"),
  enabled: flag,
  mask: flag,
  contents: text,
  dropins: many(z.strictObject({ name: z.string().regex(/^[^/]+\.conf$/, "must end in .conf"), contents: text })),
});

const account = { name, passwordHash: text, system: flag, shouldExist: flag };

const user = z.strictObject({
  ...account,
  sshAuthorizedKeys: texts,
  uid: count,
  gecos: text,
  homeDir: text,
  noCreateHome: flag,
  primaryGroup: text,
  groups: texts,
  noUserGroup: flag,
  noLogInit: flag,
  shell: text,
});

/** A config without its version. */
export const fragment = z
  .strictObject({
    ignition: z
      .strictObject({
        config: z.strictObject({ merge: many(resource), replace: resource.optional() }),
        timeouts: z.strictObject({ httpResponseHeaders: count, httpTotal: count }),
        security: z.strictObject({ tls: z.strictObject({ certificateAuthorities: many(resource) }).optional() }),
        proxy: z.strictObject({ httpProxy: text, httpsProxy: text, noProxy: texts }),
      })
      .partial(),
    storage: z.strictObject({
      disks: many(z.strictObject({ device: path, wipeTable: flag, partitions: many(partition) })),
      raid: many(z.strictObject({ name, level: name, devices: z.array(path).min(1), spares: count, options: texts })),
      filesystems: many(filesystem),
      files: many(file),
      directories: many(z.strictObject({ ...node, mode })),
      links: many(z.strictObject({ ...node, target: name, hard: flag })),
      luks: many(luks),
    }),
    systemd: z.strictObject({ units: many(unit) }),
    passwd: z.strictObject({ users: many(user), groups: many(z.strictObject({ ...account, gid: count })) }),
    kernelArguments: z.strictObject({ shouldExist: texts, shouldNotExist: texts }),
  })
  .partial();

export type Fragment = z.output<typeof fragment>;
export type IgnitionConfig = Fragment & { readonly ignition: { readonly version: string } };
export type File = z.output<typeof file>;
export type Unit = z.output<typeof unit>;
export type Resource = z.output<typeof resource>;

export const OLDEST_WRITTEN = "3.3.0";

/** The oldest specification from 3.3.0 on that can say all this, since an OS refuses one that is newer than it. */
export function versionNeeded(config: Fragment): { readonly version: string; readonly feature?: string } {
  const { files = [], directories = [], luks: volumes = [] } = config.storage ?? {};
  const needs = [
    ["3.6.0", "set-id and sticky bits", [...files, ...directories].some((each) => (each.mode ?? 0) > 0o777)],
    ["3.5.0", "cex", volumes.some(({ cex }) => cex)],
    ["3.4.0", "discard", volumes.some(({ discard }) => discard !== undefined)],
    ["3.4.0", "open options", volumes.some(({ openOptions }) => openOptions)],
    ["3.4.0", "a Tang advertisement", volumes.some(({ clevis }) => clevis?.tang?.some((one) => one.advertisement))],
    ["3.4.0", "an arn source", JSON.stringify(config).includes('"source":"arn:')],
  ] as const;
  const [version = OLDEST_WRITTEN, feature] = needs.find(([, , used]) => used) ?? [];
  return { version, feature };
}
