import pLimit from "p-limit";
import { bundledCode } from "../../base/assets.ts";
import { sha256 } from "../../base/digest.ts";
import { Secret } from "../../base/secret.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../../config/machine.ts";
import type { Credentials } from "../../pki/credentials.ts";
import type { Pki } from "../../pki/pki.ts";
import type { Blob } from "../../release/release.ts";
import { inventoryOf, renderMachines, renderManifests } from "../../render/index.ts";
import type { RenderInput } from "../../render/input.ts";
import { blobOf, distinct } from "../../render/join/artifact-cache.ts";
import {
  type Contents,
  commonOf,
  isBulky,
  packedFiles,
  type ServedConfig,
  type Setup,
  servedConfigOf,
  withAddonImages,
} from "../../render/join/setup.ts";
import { MEMBER_PAIRS } from "../../render/paths.ts";
import { resolveAddons } from "../addons/index.ts";
import { renderInputFor } from "../session/render-input.ts";
import type { Session } from "../session/types.ts";
import { systemOf } from "./input.ts";

const FETCHES_AT_ONCE = 4;
const UNSIGNED = { cert: "(made on the machine)\n", key: Secret.of("(made on the machine)\n") };

/** Every machine of a first install, rendered, with its programs and images at hand. */
export interface ServedConfigs {
  readonly input: RenderInput;
  readonly byMachine: ReadonlyMap<string, ServedConfig>;
  /** By a `CachedArtifact`'s id. */
  readonly blobs: ReadonlyMap<string, Blob>;
  /** The texts that a setup leaves out, and the boot program, by digest. */
  readonly bulk: ReadonlyMap<string, Buffer>;
  /** The boot program's digest. */
  readonly code: string;
  setupOf(offer: ServedConfig): Setup;
}

export async function servedConfigsOf(session: Session, pki: Pki): Promise<ServedConfigs> {
  const { loaded, state, releases, machines, task } = session;
  const release = await releases.resolve(undefined, task);
  const bare = await renderInputFor(session, { machines, release, pki });
  const objects = renderManifests(bare).flatMap((manifest) => manifest.objects);
  const resolved = await resolveAddons(loaded, bare, releases.addons(release, task), objects);
  const input = withAddonImages(bare, resolved);
  const [forWorkers, forOthers] = [
    commonOf(input, state.clusterId, "worker"),
    commonOf(input, state.clusterId, "control-plane"),
  ];
  const program = await bundledCode("boot.js");
  const code = sha256(program);
  const contents: Contents = new Map([[code, program]]);
  const byMachine = new Map<string, ServedConfig>();
  for (const config of renderMachines({ ...input, credentials: withoutMemberKeys(input.credentials) })) {
    const { machine } = config;
    const system = input.boot?.systems[`machine/${machine.name}`] ?? (await systemOf(session, machine));
    byMachine.set(machine.name, servedConfigOf(forWorkers, config, system, contents));
  }
  const artifacts = releases.artifacts(release);
  const needs = distinct([...byMachine.values()].flatMap((offer) => offer.needs));
  const blobs = new Map(
    await pLimit(FETCHES_AT_ONCE).map(
      needs,
      async (item) => [item.id, await blobOf(artifacts, resolved.images, item, task)] as const,
    ),
  );
  await releases.save();

  const bulk = new Map(
    [...contents].flatMap(([digest, text]) => (isBulky(text) ? [[digest, Buffer.from(text)] as const] : [])),
  );
  const founders = etcdMachinesOf(loaded.cluster, machines).map((machine): Machine => ({ ...machine, settings: {} }));
  const control = {
    objects,
    inventory: inventoryOf(input),
    stateCopy: { text: state.exportCopy(), generation: state.generation },
  };
  const concealed = Object.fromEntries(
    [...resolved.concealed].map(([placeholder, secret]) => [placeholder, secret.reveal()]),
  );
  const addons = { addons: resolved.addons, concealed };
  const textOf = (content: string | Secret = ""): string => (typeof content === "string" ? content : content.reveal());

  function setupOf({ config, needs }: ServedConfig): Setup {
    const { name, role } = config.machine;
    const small = packedFiles(config).filter((file) => !bulk.has(file.sha256));
    const sizes = needs.map(({ id }) => [id, { sha256: blobs.get(id)?.sha256, size: blobs.get(id)?.size }]);
    return {
      version: 1,
      ...(role === "worker" ? forWorkers : forOthers),
      config,
      texts: Object.fromEntries(small.map((file) => [file.sha256, textOf(contents.get(file.sha256))])),
      blobs: Object.fromEntries(sizes),
      ...(role !== "worker" && { founders }),
      ...(role === "control-plane" && { control }),
      ...(name === controllersOf(machines)[0]?.name && { addons }),
    };
  }
  return { input, byMachine, blobs, bulk, code, setupOf };
}

/** Each etcd member makes its own keys, so those in the state stay here. */
function withoutMemberKeys(credentials: Credentials): Credentials {
  const isOwn = (id: string): boolean => Object.hasOwn(MEMBER_PAIRS, id.split("/")[0] ?? "");
  return { ...credentials, leaf: (id) => (isOwn(id) ? UNSIGNED : credentials.leaf(id)) };
}
