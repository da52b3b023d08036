import { posix } from "node:path";
import * as z from "zod";
import { DURATION_PATTERN, durationMs } from "../../base/duration.ts";
import type { SecretSource, TextOrSecret } from "../scalars.ts";
import { readDnsLabel } from "./addresses.ts";
import { dictionary, isMapping, list, mapping } from "./collections.ts";
import { form, line, matching, refuse, text, UNQUOTED } from "./scalars.ts";

export const simpleName = form(
  "a valid name",
  "A name has up to 63 letters, digits and hyphens, and starts and ends with a letter or digit.",
  readDnsLabel,
);

export const duration = form(
  "a length of time",
  "Write a whole number above zero and a unit (s, m, h or d), such as 90s, 10m or 30d.",
  (written) => {
    // A capital M could be meant as months.
    const compact = written.replaceAll(" ", "").replace(/[SHD]/g, (unit) => unit.toLowerCase());
    return DURATION_PATTERN.test(compact) && durationMs(compact) > 0 ? compact : undefined;
  },
);

/** These end up in units, mounts and scripts, so only plain characters are let through. */
export const machinePath = form(
  "a plain absolute path",
  "Start it with /, leave out .., and use only letters, digits and . _ - + @ : = in its parts.",
  (written) => {
    if (!/^\/[\w./+@:=-]{1,1024}$/.test(written) || written.split("/").includes("..")) return undefined;
    return posix.normalize(written).replace(/\/$/, "") || undefined;
  },
);

/** On the operator's computer: absolute, under `~`, or from the cluster file's folder. */
export const localPath = form("a path", "Write a path on one line.", /^\P{Cc}+$/u);

const REFERENCE_FIX = "Write {env: NAME} or {file: PATH}.";

const reference = mapping({
  env: form("the name of a variable", "Give the name alone, with no $.", /^[A-Za-z_]\w*$/)
    .optional()
    .describe("The environment variable that holds the value."),
  file: localPath.optional().describe("The file that holds the value."),
}).transform(({ env, file }, context): SecretSource => {
  if (env !== undefined && file === undefined) return { env };
  if (file !== undefined && env === undefined) return { file };
  return refuse(context, "needs either env or file", REFERENCE_FIX);
});

export const secret: z.ZodType<SecretSource> = z
  .preprocess((input, context) => {
    if (input === undefined || isMapping(input)) return input;
    return refuse(context, "is a secret, which the file must not hold", REFERENCE_FIX, "config.inline-secret");
  }, reference)
  .meta({ title: "secret" });

export function orReference(inline: z.ZodType<string>): z.ZodType<TextOrSecret> {
  return z.union([inline, reference]).meta({ title: "text or secret" });
}

export const certificates = orReference(
  text.transform((value, context) => {
    if (value.includes("PRIVATE KEY-----")) {
      return refuse(context, "holds a private key", "Give only certificates here.", "config.inline-secret");
    }
    if (value.includes("-----BEGIN CERTIFICATE-----")) return value;
    return refuse(context, "is not a PEM certificate", "Paste the certificate, or name its file as {file: PATH}.");
  }),
);

/** For a URL that ends up in a public file or in a program's arguments. */
export function withoutLogin(url: z.ZodType<string>, fix = "Give the URL alone."): z.ZodType<string> {
  return url.transform((value, context) => {
    const { username, password } = new URL(value);
    return username || password ? refuse(context, "holds a login", fix, "config.inline-secret") : value;
  });
}

const flagName = form("a flag's name", "Write flags as name: value, such as v: 2.", (written) =>
  matching(/^[a-z0-9][a-z0-9_.-]*$/)(written.toLowerCase().replace(/^--?/, "")),
);

const flagValue = line.meta(UNQUOTED);

export const flags = dictionary(flagName, z.union([flagValue, list(flagValue)]));
