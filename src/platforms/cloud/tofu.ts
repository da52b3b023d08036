import { existsSync } from "node:fs";
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sha256 } from "../../base/digest.ts";
import { cacheDirectory } from "../../base/directories.ts";
import { BootkeelError, onFailure } from "../../base/errors.ts";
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

type OnMessage = (message: Message) => void;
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

/** For a promise's `catch`: `handle` takes over where OpenTofu has failed with these words. */
export function onComplaint<T>(words: RegExp, handle: () => T): (error: unknown) => T {
  return onFailure((error) => {
    if (words.test(error.evidence.join(" "))) return handle();
    throw error;
  });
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
  const lines = await run(workspace, ["show", "-json", PLAN], task, { files: { [PLAN]: saved.file } });
  return JSON.parse(lines.find((line) => line.startsWith("{")) ?? "{}");
}

/** Gives what `output -json` would. */
export async function apply(
  workspace: Workspace,
  saved: SavedPlan,
  onMessage: OnMessage,
  task: Task,
): Promise<unknown> {
  let outputs: unknown;
  await run(workspace, ["apply", "-json", PLAN], task, {
    files: { [PLAN]: saved.file },
    finishes: saved.changes.some(({ action }) => action === "create" || action === "replace"),
    onMessage(message) {
      outputs = message.outputs ?? outputs;
      onMessage(message);
    },
    collect: keeping(workspace, [LOCK, RESCUED]),
  });
  return outputs;
}

export async function destroy(workspace: Workspace, onMessage: OnMessage, task: Task): Promise<void> {
  await run(workspace, ["destroy", "-json", "-auto-approve"], task, {
    onMessage,
    collect: keeping(workspace, [RESCUED]),
  });
}

/** The addresses in the state. It does not ask the cloud. */
export function list(workspace: Workspace, task: Task): Promise<string[]> {
  return run(workspace, ["state", "list"], task).catch(onComplaint(/No state file/i, () => []));
}

/** Leaves a resource in the cloud, and takes it out of the state. */
export async function forget(workspace: Workspace, address: string, task: Task): Promise<void> {
  if ((await list(workspace, task)).includes(address))
    await run(workspace, ["state", "rm", address], task, { collect: keeping(workspace, []) });
}

export async function output(workspace: Workspace, task: Task): Promise<unknown> {
  // Warnings come among the lines, as when there is no CLI configuration file.
  const text = (await run(workspace, ["output", "-json"], task)).join("\n");
  return JSON.parse(/^\{(\}|\n.*?^\})$/ms.exec(text)?.[0] ?? text);
}

async function copyOut(folder: string, names: readonly string[], to: string): Promise<void> {
  for (const name of names.filter((each) => existsSync(join(folder, each))))
    await copyFile(join(folder, name), join(to, name));
}

function keeping({ directory }: Workspace, names: readonly string[]): Invocation["collect"] {
  return (folder) => copyOut(folder, names, directory).then(() => shareState(directory));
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

async function run(
  workspace: Workspace,
  args: readonly string[],
  task: Task,
  extras: Partial<Invocation> = {},
): Promise<string[]> {
  const [program, data, { directory, module }] = [programOf(workspace), cacheOf(workspace), workspace];
  const configuration = Object.entries(filesOf(workspace)).map(([name, document]) => [name, fileText(document)]);
  const env = { TF_DATA_DIR: data, TF_WORKSPACE: "default" };
  const start = (own: Partial<Invocation>, lock?: string): Promise<string[]> => {
    const files = { ...Object.fromEntries(configuration), ...(lock && { [LOCK]: lock }), ...own.files };
    return runTofu({ program, args, env, ...own, files }, task).catch(
      onFailure((error) => Promise.reject(module ? explainFailure(module, error) : error)),
    );
  };
  const revision = module ? moduleRevision(module) : "";
  await takeInState(directory);
  if ((await readIfPresent(join(data, "ready"))) !== revision) {
    await mkdir(data, { recursive: true, mode: 0o700 });
    const init = {
      args: ["init", "-no-color", "-reconfigure"],
      collect: (from: string) => copyOut(from, [LOCK], data),
    };
    // The state folder's lock file holds the digests that the team has used, unless it is for another version.
    const lock = await readIfPresent(join(directory, LOCK));
    await start(init, lock).catch(onComplaint(/locked provider/, () => start(init)));
    await writeFile(join(data, "ready"), revision);
  }
  return start(extras, await readIfPresent(join(data, LOCK)));
}

function programOf({ program }: Workspace): string {
  const names = program ? [program] : ["tofu", "terraform"];
  const found = program?.includes("/") ? names.find(existsSync) : findProgram(...names);
  if (found) return found;
  throw new BootkeelError("cloud.tofu-missing", `there is no ${program ?? "tofu or terraform"} program`, {
    fix: "Install OpenTofu 1.6 or later, or name it in the platform's tofu.program.",
  });
}
