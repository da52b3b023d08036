import type { JsonObject } from "../../base/json.ts";
import type { CloudSettings } from "../../config/cloud.ts";
import { byKey, type Cloud, groupIdentity, MODULE, type Model, type Text } from "./model.ts";
import { type Block, Stack, toJsonSyntax, type Value } from "./stack.ts";

export const OUTPUT = "bootkeel";
export const OUTPUTS_VERSION = 1;

/** An OpenTofu configuration, by file name. */
export type Files = Readonly<Record<string, JsonObject>>;

/** The provider or the module, and the back end, with no resource. Destroying needs no more, and so looks nothing up. */
export function baseFiles(
  cloud: Cloud,
  model: Model,
  tofu: Pick<CloudSettings["tofu"], "backend" | "provider">,
  deleteVolumes = false,
): Files {
  const { provider, module } = cloud;
  const providers = provider && { [provider.name]: { source: provider.source, version: provider.version } };
  const settings = { ...cloud.providerArguments?.(model, { deleteVolumes }), ...(tofu.provider as Block) };
  const call = module && toJsonSyntax({ source: module.folder, ...module.inputs(model) });
  return {
    "versions.tf.json": { terraform: { required_version: ">= 1.6.0", required_providers: providers } },
    ...(provider && { "provider.tf.json": { provider: { [provider.name]: toJsonSyntax(settings) } } }),
    ...(call && { "module.tf.json": { module: { [MODULE]: call } } }),
    ...(tofu.backend && { "backend.tf.json": { terraform: { backend: tofu.backend } } }),
  };
}

export function resourceFiles(cloud: Cloud, model: Model): Files {
  const zones = byKey(model.instances, ({ name, zone }) => [name, zone]);
  return filesOf((stack) => ({
    version: OUTPUTS_VERSION,
    prefix: model.prefix,
    zones,
    groups: model.groups.map(groupIdentity),
    ...cloud.declare(stack, model),
  }));
}

export function importFiles(address: string, id: Text): Files {
  return { "import.tf.json": { import: [{ to: address, id: toJsonSyntax(id) }] } };
}

/** Its output lists what has the cluster's tag. */
export function searchFiles(cloud: Cloud, model: Model): Files {
  return filesOf((stack) => cloud.tagged?.(stack, model) ?? []);
}

function filesOf(declare: (stack: Stack) => Value): Files {
  const stack = new Stack();
  const value = toJsonSyntax(declare(stack));
  return { "main.tf.json": stack.document, "outputs.tf.json": { output: { [OUTPUT]: { value } } } };
}

export function fileText(document: JsonObject): string {
  return `${JSON.stringify(document, null, 2)}\n`;
}
