import { chmod, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { BootkeelError, hasCode } from "../base/errors.ts";
import { toYaml } from "../base/yaml.ts";
import { CA_NAMES } from "../config/cluster.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { etcdMachinesOf } from "../config/machine.ts";
import { hostPort } from "../net/address.ts";
import { withBootstrap } from "../plan/planner/machine-diff.ts";
import { foundingBootstrap } from "../plan/planner/membership.ts";
import { renderMachines, renderManifests } from "../render/index.ts";
import type { MachineConfig, Manifest } from "../render/machine-config.ts";
import { PORTS } from "../render/ports.ts";
import { resolveAddons } from "./addons/index.ts";
import { addonManifests } from "./addons/manifests.ts";
import { infrastructureFiles } from "./cloud/render.ts";
import { onCloud } from "./cloud/session.ts";
import { machineIgnition } from "./ignition.ts";
import { adminKubeconfig, serversOf } from "./kubeconfig.ts";
import { renderInputFor, trustFor } from "./render-input.ts";
import { matchboxFiles } from "./render-matchbox.ts";
import { type CommonOptions, type Session, withSession } from "./session.ts";

/** Marks a folder as render's own, which it may then fill anew. */
const MARKER = ".bootkeel-render";
const PARTS = ["tls", "auth", "manifests", "machines", "infra", "matchbox"];
const MACHINES_AT_ONCE = 4;

export interface RenderOptions extends CommonOptions {
  readonly out: string;
  readonly includeSecrets?: boolean;
}

export interface RenderResult {
  readonly directory: string;
  readonly files: number;
}

type Write = (path: string, text: string, mode?: number) => Promise<void>;

/** Writes every asset, offline and without root, making or reusing the state folder's secrets. */
export function render(loaded: LoadedCluster, options: RenderOptions): Promise<RenderResult> {
  const { out, includeSecrets = false } = options;
  return withSession(loaded, options, {}, async (session) => {
    const { machines, state, releases, task } = session;
    await refuseForeignFolder(out);
    const { trust } = await trustFor(session, machines, false);
    const input = await renderInputFor(session, { machines, trust, release: releases.describe() });
    const configs = renderMachines(input);
    const cloud = onCloud(session);
    const infra = cloud ? await infrastructureFiles(cloud, trust) : [];
    if (includeSecrets) state.requireUnlocked();
    const addons = await resolveAddons(loaded, input, releases.addons(input.release, task, { offline: true }));
    const manifests: (Manifest & { mode?: number })[] = [
      ...renderManifests(input),
      ...addonManifests(addons, includeSecrets),
    ];
    await state.save({ trust }, task);

    await mkdir(out, { recursive: true });
    await Promise.all(PARTS.map((part) => rm(join(out, part), { recursive: true, force: true })));
    await writeFile(join(out, MARKER), "version 1\n");
    const { write, count } = writerInto(out);
    for (const [name, text] of infra) await write(`infra/${name}`, text, 0o600);
    for (const name of CA_NAMES) await write(`tls/${name}-ca.crt`, input.credentials.authority(name).bundle);
    for (const [index, { name, objects, mode }] of manifests.entries()) {
      await write(
        `manifests/${String(index + 1).padStart(2, "0")}-${name}.yaml`,
        objects.map((object) => toYaml(object)).join("---\n"),
        mode,
      );
    }
    if (includeSecrets) {
      const servers = await serversOf(session, ({ address }) => hostPort(address, PORTS.api));
      await write("auth/kubeconfig", toYaml(adminKubeconfig(loaded.cluster.name, servers, input.credentials)), 0o600);
    }
    const bootstrap = foundingBootstrap(state.clusterId, etcdMachinesOf(loaded.cluster, machines));
    await pLimit(MACHINES_AT_ONCE).map(configs, ({ machine, components }) => {
      task.signal.throwIfAborted();
      return writeMachine(
        session,
        write,
        { machine, components: components.map((each) => withBootstrap(each, bootstrap)) },
        includeSecrets,
      );
    });
    for (const [path, text] of await matchboxFiles(session)) await write(`matchbox/${path}`, text);
    return { directory: out, files: count() };
  });
}

async function writeMachine(
  session: Session,
  write: Write,
  config: MachineConfig,
  includeSecrets: boolean,
): Promise<void> {
  const folder = `machines/${config.machine.name}`;
  const files = new Map(config.components.flatMap((component) => component.files).map((file) => [file.path, file]));
  for (const { path, content, mode } of files.values()) {
    if (typeof content === "string") await write(`${folder}/root${path}`, content, mode);
    else if (includeSecrets) await write(`${folder}/root${path}`, content.reveal(), mode);
  }
  const ignition = `${JSON.stringify(await machineIgnition(session, config, { includeSecrets }))}\n`;
  await write(`${folder}/config.ign`, ignition, includeSecrets ? 0o600 : 0o644);
}

function writerInto(out: string): { write: Write; count: () => number } {
  let files = 0;
  const write: Write = async (path, text, mode = 0o644) => {
    const target = join(out, path);
    await mkdir(dirname(target), { recursive: true });
    await writeFile(target, text, { mode });
    // The umask has narrowed it.
    await chmod(target, mode);
    files += 1;
  };
  return { write, count: () => files };
}

async function refuseForeignFolder(out: string): Promise<void> {
  const entries = await readdir(out).catch((error: unknown): string[] => {
    if (hasCode(error, "ENOENT")) return [];
    throw new BootkeelError("render.out", "it is not a folder that can be read", {
      where: out,
      fix: "Give --out a folder.",
      badInput: true,
      cause: error,
    });
  });
  const inTheWay = entries.includes(MARKER) ? [] : PARTS.filter((part) => entries.includes(part));
  if (inTheWay.length === 0) return;
  throw new BootkeelError(
    "render.out",
    `it holds ${inTheWay.join(", ")}, which render did not write and would replace`,
    {
      where: out,
      fix: "Give --out a new or empty folder.",
      badInput: true,
    },
  );
}
