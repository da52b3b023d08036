import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { sha256 } from "../../base/digest.ts";
import { BadInput, type BootkeelError } from "../../base/errors.ts";
import { mergeJson } from "../../base/merge.ts";
import type { Files } from "./files.ts";
import { MODULE, type Model } from "./model.ts";
import { isMachine } from "./resources.ts";

const INPUTS = ["cluster", "machines", "ports"];
const SEE = "`bootkeel init --platform tofu` writes the inputs, and describes the outputs.";

function broken(folder: string, message: string, fix: string, evidence?: readonly string[]): BootkeelError {
  return new BadInput("tofu.contract", message, { where: folder, evidence, fix });
}

/** OpenTofu would copy a module that has an absolute path, and so cut it off from the modules beside it. */
function localPath(folder: string): string {
  return relative(join(realpathSync(tmpdir()), "any-run"), folder);
}

export function withLocalSource(files: Files, folder: string): Files {
  return {
    ...files,
    "module.tf.json": mergeJson(files["module.tf.json"] ?? {}, { module: { [MODULE]: { source: localPath(folder) } } }),
  };
}

/** A digest of its configuration, after any change of which `init` may have more to fetch. */
export function moduleRevision(folder: string): string {
  const isFolder = existsSync(folder) && statSync(folder).isDirectory();
  const names = (isFolder ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [])
    .filter((name) => /\.(tf|tofu)(\.json)?$/.test(name) && !/(^|\/)\./.test(name))
    .sort();
  if (names.length === 0)
    throw broken(folder, "there is no OpenTofu module here", `Check platform.tofu.module. ${SEE}`);
  return sha256(
    JSON.stringify([localPath(folder), names.map((name) => [name, readFileSync(join(folder, name), "utf8")])]),
  );
}

/** The guards know a machine's resources by their addresses, and would miss the deletion of any others. */
export function requireMachines(folder: string, { instances }: Model, addresses: readonly string[]): void {
  const unknown = instances.find(({ name }) => !addresses.some((address) => isMachine(address, name)));
  if (!unknown) return;
  const fix =
    'Nothing was changed. Call the resource that is a machine "machine", and give it for_each = var.machines.';
  throw broken(folder, `the module has no resource machine["${unknown.name}"]`, fix);
}

/** Says in the contract's terms what OpenTofu found wrong with the call of the module or the reading of its outputs. */
export function explainFailure(folder: string, error: BootkeelError): BootkeelError {
  const text = error.evidence.join(" ").replace(/\s+/g, " ");
  const explained = (message: string, fix: string): BootkeelError => broken(folder, message, fix, error.evidence);
  const unknown = /No argument or block type is named "([\w-]+)"/.exec(text)?.[1];
  if (unknown) {
    const how = INPUTS.includes(unknown) ? `. ${SEE}` : ", or take it out of platform.tofu.variables.";
    return explained(`the module has no input variable ${unknown}`, `Declare it${how}`);
  }
  if (!/\b(module|outputs)\.tf\.json\b/.test(text)) return error;
  const unset = /The argument "([\w-]+)" is required/.exec(text)?.[1];
  if (unset) return explained(`the module's variable ${unset} has no value`, "Set it in platform.tofu.variables.");
  const absent = /does not have an attribute named "([\w-]+)"/.exec(text)?.[1];
  const fix = "Give it an output machines that has an id and an address for each name in var.machines.";
  if (absent === "machines") return explained("the module has no output machines", fix);
  const isLacking = absent || /Invalid index/.test(text);
  return isLacking ? explained(`the module's output machines lacks ${absent ?? "a machine"}`, fix) : error;
}
