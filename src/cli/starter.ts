import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import * as z from "zod";
import { BadInput, BootkeelError } from "../base/errors.ts";
import { writeIfAbsent } from "../base/files.ts";
import { hasTerminal } from "../base/process.ts";
import { jsonSchema } from "../config/fields.ts";
import { problemsOf } from "../config/issues.ts";
import { clusterFromText } from "../config/load.ts";
import { isCloudType, isProvisioned, platformTraits } from "../config/platforms/index.ts";
import { address } from "../config/schema/addresses.ts";
import { simpleName } from "../config/schema/common.ts";
import { platformType, sshUser } from "../config/schema/platform.ts";
import { choice } from "../config/schema/scalars.ts";
import { SCHEMA_FILE, type Starter, starterText, usualStarter } from "../config/starter.ts";
import { localPlatform } from "../platforms/choice.ts";
import { CONTRACT, EXAMPLES, type Example } from "../platforms/tofu/examples/index.ts";
import { usageError } from "./command.ts";
import { errorText } from "./display/errors.ts";
import { ask } from "./prompt.ts";
import { ignoreUsualSecrets } from "./secret-output.ts";
import type { Session } from "./session.ts";

export interface InitOptions {
  readonly platform?: string;
  readonly name?: string;
  readonly example?: string;
}

export interface WrittenStarter {
  readonly file: string;
  readonly schema: string;
  readonly platform: Starter["platform"];
  /** The machines' addresses are examples. */
  readonly hasPlaceholders: boolean;
}

export async function writeStarter(session: Session, given: InitOptions): Promise<WrittenStarter> {
  const [file] = session.files;
  if (existsSync(file)) throw exists(file);
  const isAsking = hasTerminal() && !session.yes && !session.json;
  const name = read("--name", simpleName, given.name ?? "demo");
  const preset = {
    name,
    ...usualStarter(
      read("--platform", platformType, given.platform ?? (given.example ? "tofu" : await usualPlatform(session))),
    ),
  };
  const starter = isAsking ? await interview(session, given, preset) : preset;
  const module = moduleFor(starter, given);
  const text = starterText(starter, module?.starter);
  const moduleFiles = Object.entries(module?.files ?? {}).map(
    ([name, content]) => [join(dirname(file), "infra", name), content] as const,
  );
  for (const [path] of moduleFiles) if (existsSync(path)) throw exists(path);
  const schema = join(dirname(file), SCHEMA_FILE);
  await mkdir(dirname(file), { recursive: true });
  if (!(await writeIfAbsent(file, text))) throw exists(file);
  await writeIfAbsent(schema, `${JSON.stringify(jsonSchema(), null, 2)}\n`);
  for (const [path, content] of moduleFiles) {
    await mkdir(dirname(path), { recursive: true });
    await writeIfAbsent(path, content);
  }
  await ignoreUsualSecrets(dirname(file));
  // After writing, so that answers that clash can be mended in the file and need not be typed again.
  clusterFromText(text, file);
  const { platform } = starter;
  return { file, schema, platform, hasPlaceholders: platformTraits(platform).listsAddresses && !starter.user };
}

function moduleFor({ platform }: Starter, { example }: InitOptions): Example | undefined {
  const takesModule = isProvisioned(platform) && !isCloudType(platform);
  if (example === undefined) return takesModule ? CONTRACT : undefined;
  const names = Object.keys(EXAMPLES) as [keyof typeof EXAMPLES];
  if (takesModule) return EXAMPLES[read("--example", choice(names), example)];
  throw usageError(`--example has no effect on ${platform}`, "Use it with --platform tofu.");
}

async function usualPlatform({ task }: Session): Promise<string> {
  const { type, why } = await localPlatform(task.signal);
  if (why) task.emit({ type: "notice", message: why });
  return type;
}

const addresses = z.preprocess((text) => String(text).match(/[^\s,]+/g) ?? [], z.array(address));

function count(least: number): z.ZodType<number> {
  const fits = (text: string): boolean => /^\d{1,2}$/.test(text) && Number(text) >= least;
  const params = { fix: `Give a number from ${least} to 99.` };
  return z.string().refine(fits, { message: "is out of range", params }).transform(Number);
}

async function interview(session: Session, given: InitOptions, preset: Starter): Promise<Starter> {
  const question = async <T>(text: string, schema: z.ZodType<T>, fallback = ""): Promise<T> => {
    const answer = await ask(fallback === "" ? `${text}:` : `${text} [${fallback}]:`, session.task.signal);
    try {
      return read("that answer", schema, answer || fallback);
    } catch (error) {
      if (!(error instanceof BootkeelError)) throw error;
      session.show((paint) => errorText(error, paint));
      return question(text, schema, fallback);
    }
  };
  const name = given.name ? preset.name : await question("Cluster name", simpleName, preset.name);
  const platform =
    (given.platform ?? given.example)
      ? preset.platform
      : await question(
          "Platform: sandbox (hosts on this computer), docker (containers), ssh (your machines), metal, qemu, a cloud or tofu (your module)",
          platformType,
          preset.platform,
        );
  const [usual, { installsOs, listsAddresses }] = [usualStarter(platform), platformTraits(platform)];
  if (installsOs === "network boot") return { name, ...usual };
  if (!listsAddresses) {
    const controllers = await question("Control-plane nodes", count(1), String(usual.controllers));
    return { name, platform, controllers, workers: await question("Workers", count(0), String(usual.workers)) };
  }
  const user = await question("SSH user", sshUser, "root");
  const params = { fix: "A cluster needs at least one control-plane node." };
  const atLeastOne = addresses.refine((list) => list.length > 0, { message: "is empty", params });
  const controllers = await question("Control-plane nodes' IP addresses, with spaces between", atLeastOne);
  return { name, platform, user, controllers, workers: await question("Workers' IP addresses, if any", addresses) };
}

function read<T>(what: string, schema: z.ZodType<T>, text: string): T {
  const parsed = schema.safeParse(text);
  if (parsed.success) return parsed.data;
  const [problem] = problemsOf(parsed.error.issues, text);
  throw new BadInput("usage.invalid", `${what} ${problem?.message}`, { fix: problem?.fix });
}

function exists(file: string): BootkeelError {
  const fix = "Name a new file with -f FILE, or remove this one first.";
  return new BadInput("init.exists", "already exists", { where: file, fix });
}
