import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sha256 } from "../../base/digest.ts";
import { cacheDirectory } from "../../base/directories.ts";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { readIfPresent } from "../../base/files.ts";
import { findProgram } from "../../base/find-program.ts";
import { type Files, fileText } from "./files.ts";
import { shareState, takeInState, workingState } from "./local-state.ts";
import { explainFailure, moduleRevision, withLocalSource } from "./module.ts";
import { type Invocation, type Message, runTofu } from "./tofu-process.ts";

const LOCK = ".terraform.lock.hcl";
const PLAN = "plan.tfplan";
/** Where OpenTofu puts a state that it could not write to its back end. */
const RESCUED = "errored.tfstate";

/** One configuration, and where its results belong. */
export interface Workspace {
  readonly program?: string;
  /** In the state folder. */
  readonly directory: string;
  readonly files: Files;
  /** The folder of the user's module, which the files call. */
  readonly module?: string;
}

export interface ResourceChange {
  readonly address: string;
  /** `create`, `update`, `replace`, `delete` and some rarer ones. */
  readonly action: string;
  /** `tainted` for a resource whose making failed. */
  readonly reason?: string;
}

export interface SavedPlan {
  readonly changes: readonly ResourceChange[];
  readonly changesOutputs: boolean;
  readonly file: Buffer;
}

type Attributes = Readonly<Record<string, unknown>> | null;

/** What `show -json` says of a saved plan. */
export interface PlanDetails {
  readonly resource_changes?: readonly {
    readonly address: string;
    readonly change: Readonly<Record<"before" | "after" | "after_unknown", Attributes>> &
      Readonly<Partial<Record<"before_sensitive" | "after_sensitive", Attributes>>>;
  }[];
  readonly planned_values?: { readonly outputs?: Readonly<Record<string, { readonly value?: unknown }>> };
}

/** It takes no lock and writes no state. OpenTofu refuses to apply a plan whose state has moved on. */
export async function plan(workspace: Workspace, task: Task, ...flags: readonly string[]): Promise<SavedPlan> {
  const changes: ResourceChange[] = [];
  let [changesOutputs, file] = [false, Buffer.alloc(0)];
  await run(workspace, ["plan", "-json", "-lock=false", `-out=${PLAN}`, ...flags], task, {
    onMessage({ type, change, outputs = {} }) {
      if (type === "planned_change" && change && change.action !== "read")
        changes.push({ address: change.resource.addr, action: change.action, reason: change.reason });
      changesOutputs ||= Object.values(outputs).some(({ action }) => action !== "noop");
    },
    async collect(folder) {
      if (existsSync(join(folder, PLAN))) file = await readFile(join(folder, PLAN));
    },
  });
  return { changes: changes.sort((a, b) => (a.address < b.address ? -1 : 1)), changesOutputs, file };
}

export async function show(workspace: Workspace, saved: SavedPlan, task: Task): Promise<PlanDetails> {
  const lines = await run(workspace, ["show", "-json", PLAN], task, { plan: saved });
  return JSON.parse(lines.find((line) => line.startsWith("{")) ?? "{}");
}

/** Gives what `output -json` would. */
export async function apply(
  workspace: Workspace,
  saved: SavedPlan,
  onMessage: (message: Message) => void,
  task: Task,
): Promise<unknown> {
  let outputs: unknown;
  await run(workspace, ["apply", "-json", PLAN], task, {
    plan: saved,
    finishes: saved.changes.some(({ action }) => action === "create" || action === "replace"),
    onMessage(message) {
      outputs = message.outputs ?? outputs;
      onMessage(message);
    },
    collect: (folder) => keepResults(workspace, folder, [LOCK, RESCUED]),
  });
  return outputs;
}

export async function destroy(workspace: Workspace, onMessage: (message: Message) => void, task: Task): Promise<void> {
  await run(workspace, ["destroy", "-json", "-auto-approve"], task, {
    onMessage,
    collect: (folder) => keepResults(workspace, folder, [RESCUED]),
  });
}

/** The addresses in the state. It does not ask the cloud. */
export function list(workspace: Workspace, task: Task): Promise<string[]> {
  return run(workspace, ["state", "list"], task).catch((error: unknown): string[] => {
    if (error instanceof BootkeelError && /No state file/i.test(error.evidence.join())) return [];
    throw error;
  });
}

/** Leaves resources in the cloud, and takes them out of the state. */
export async function forget(workspace: Workspace, addresses: readonly string[], task: Task): Promise<void> {
  const held = await list(workspace, task);
  const present = addresses.filter((address) => held.includes(address));
  if (present.length > 0)
    await run(workspace, ["state", "rm", ...present], task, { collect: () => shareState(workspace.directory) });
}

export async function output(workspace: Workspace, task: Task): Promise<unknown> {
  // Warnings come among the lines, as when there is no CLI configuration file.
  const text = (await run(workspace, ["output", "-json"], task)).join("\n");
  return JSON.parse(/^\{(\}|\n.*?^\})$/ms.exec(text)?.[0] ?? text);
}

async function keep({ directory }: Workspace, folder: string, names: readonly string[]): Promise<void> {
  for (const name of names.filter((each) => existsSync(join(folder, each))))
    await copyFile(join(folder, name), join(directory, name));
}

async function keepResults(workspace: Workspace, folder: string, names: readonly string[]): Promise<void> {
  await keep(workspace, folder, names);
  await shareState(workspace.directory);
}

interface Extras {
  readonly plan?: SavedPlan;
  readonly onMessage?: Invocation["onMessage"];
  readonly finishes?: boolean;
  collect?(folder: string): Promise<void>;
}

function filesOf({ directory, files, module }: Workspace): Files {
  return {
    "backend.tf.json": { terraform: { backend: { local: { path: workingState(directory) } } } },
    ...(module ? withLocalSource(files, module) : files),
  };
}

/** What `init` makes, the provider among it. */
export function cacheOf(workspace: Workspace): string {
  const files = filesOf(workspace);
  const key = JSON.stringify([programOf(workspace), files["versions.tf.json"], files["backend.tf.json"]]);
  return join(cacheDirectory(), "tofu", sha256(key).slice(0, 16));
}

/** Each command gets a folder of its own, so runs cannot overwrite each other's files. */
async function run(workspace: Workspace, args: readonly string[], task: Task, extras: Extras = {}): Promise<string[]> {
  const [program, files, data] = [programOf(workspace), filesOf(workspace), cacheOf(workspace)];
  const { module } = workspace;
  const start = async (
    words: readonly string[],
    lock: string,
    { plan: saved, onMessage, finishes, collect }: Extras,
  ): Promise<string[]> => {
    const directory = await mkdtemp(join(tmpdir(), "bootkeel-tofu-"));
    for (const [name, document] of Object.entries(files)) await writeFile(join(directory, name), fileText(document));
    if (existsSync(lock)) await copyFile(lock, join(directory, LOCK));
    if (saved) await writeFile(join(directory, PLAN), saved.file);
    const env = { TF_DATA_DIR: data, TF_WORKSPACE: "default" };
    return runTofu(
      { program, args: words, directory, env, onMessage, finishes, collect: async () => collect?.(directory) },
      task,
    ).catch((error: unknown) => {
      throw module ? explainFailure(module, error) : error;
    });
  };
  const revision = module ? moduleRevision(module) : "";
  await takeInState(workspace.directory);
  if ((await readIfPresent(join(data, "ready"))) !== revision) {
    await mkdir(data, { recursive: true, mode: 0o700 });
    const collect = (folder: string): Promise<void> => keep({ ...workspace, directory: data }, folder, [LOCK]);
    // The state folder's lock file holds the digests that the team has used, unless it is for another version.
    const init = (lock: string): Promise<unknown> => start(["init", "-no-color", "-reconfigure"], lock, { collect });
    await init(join(workspace.directory, LOCK)).catch((error: unknown) => {
      if (error instanceof BootkeelError && /locked provider/.test(error.evidence.join(" "))) return init("");
      throw error;
    });
    await writeFile(join(data, "ready"), revision);
  }
  return start(args, join(data, LOCK), extras);
}

function programOf({ program }: Workspace): string {
  const found = program?.includes("/")
    ? existsSync(program) && program
    : program
      ? findProgram(program)
      : findProgram("tofu", "terraform");
  if (found) return found;
  throw new BootkeelError("cloud.tofu-missing", `there is no ${program ?? "tofu or terraform"} program`, {
    fix: "Install OpenTofu 1.6 or later, or name it in the platform's tofu.program.",
  });
}
