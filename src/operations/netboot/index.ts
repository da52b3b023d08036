import type { RequestListener } from "node:http";
import { join } from "node:path";
import { BadInput } from "../../base/errors.ts";
import { whenChanged } from "../../base/when-changed.ts";
import { firstBootIgnition } from "../../boot/ignition/first-boot.ts";
import type { IgnitionConfig } from "../../boot/ignition/spec.ts";
import { startDnsmasq } from "../../boot/netboot/dnsmasq.ts";
import { assetPath } from "../../boot/netboot/installer.ts";
import { type InstallRecord, Installs } from "../../boot/netboot/installs.ts";
import type { BootableMachine } from "../../boot/netboot/machines.ts";
import { readGroups } from "../../boot/netboot/matchbox.ts";
import { netbootListener } from "../../boot/netboot/routes.ts";
import { bootOf } from "../../config/boot.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { type Os, osOf } from "../../config/os.ts";
import { resolvePath } from "../../config/values.ts";
import { cardOf } from "../../platforms/metal/platform.ts";
import { cachedAnswer } from "../../release/cache.ts";
import { type Lock, readLock } from "../../release/lock.ts";
import { fetchImage, netbootKinds, osVersion, pinClusterImages, pinImages } from "../../release/os-images.ts";
import { documentOf } from "../../release/remote/http.ts";
import { openRemote, type Remote } from "../../release/upstream/remote.ts";
import { StateFolder } from "../../state/folder.ts";
import { openProgress } from "../join/progress.ts";
import type { Session } from "../session/types.ts";

export interface NetbootOptions {
  /** The port that `serve` listens on. */
  readonly port: number;
  readonly locked?: boolean;
  /** For how long, once all is ready, machines are handed their tokens. */
  readonly tokenWindowMs?: number;
  /** `server` is where the machine reached `serve`, as `host:port`. */
  pointerFor(machine: Machine, server: string): Promise<object> | object;
}

export interface Netboot {
  readonly handle: RequestListener;
  close(): Promise<void>;
}

/** The plain HTTP half of `serve`, on platform metal. Every config and image is checked before a machine can ask. */
export async function openNetboot(session: Session, options: NetbootOptions): Promise<Netboot | undefined> {
  const { loaded, values, state, task } = session;
  const { cluster } = loaded;
  if (!cluster.platform.metal) return undefined;
  const { url, matchbox, dnsmasq } = cluster.platform.metal;
  const withTokens = bootOf(cluster).secrets === "server";
  const folder = matchbox && resolvePath(loaded, matchbox);
  if (folder) await readGroups(folder);
  const configs = await Promise.all(session.machines.map((machine) => firstBootIgnition(session, machine)));
  const firstBootOf = (machine: Machine, index: number): object => withLogin(machine, configs[index]);
  if (!withTokens) session.machines.forEach(firstBootOf);
  const isFirstInstall = firstInstallTest(session);
  const installs = new Installs(state.directory);
  // With tokens, the cluster is installed once its control plane is, while workers may still be blank.
  if (withTokens && !state.record.installed) {
    for (const { name } of session.machines) await installs.noteAwaited(name, state.clusterId);
  }

  const [lock, remote] = [await readLock(loaded, options.locked ?? false), openRemote(cluster, values)];
  await pinClusterImages(lock, remote, task.signal);
  await lock.save();
  const machines = session.machines.map((machine, index): BootableMachine => {
    const { name, role, address, settings } = machine;
    const [os, card] = [osOf(settings), cardOf(cluster, name)];
    return {
      ...card,
      os,
      version: String(osVersion(lock, os)),
      metadata: { cluster: cluster.name, ...card, role, address },
      takesToken: async (record) => withTokens && (await isFirstInstall(machine, record)),
      pointer: (server) => options.pointerFor(machine, server),
      firstBoot: () => firstBootOf(machine, index),
    };
  });
  const systems = new Map(machines.map((each) => [assetPath(each.os, each.version, "kernel"), each]));
  const assets = await Promise.all([...systems.values()].map((each) => assetsOf(session, lock, remote, each)));

  const ipxeFolder = dnsmasq?.ipxe && resolvePath(loaded, dnsmasq.ipxe);
  const dhcp =
    dnsmasq && (await startDnsmasq({ interface: dnsmasq.interface, ipxeFolder, url, port: options.port }, task));
  const closesAt = Date.now() + (options.tokenWindowMs ?? 0);
  const handle = netbootListener({
    url,
    matchbox: folder,
    machines: new Map(machines.map((machine) => [machine.mac, machine])),
    assets: new Map(assets.flat()),
    installs,
    isTokenWindowOpen: () => Date.now() < closesAt,
    task,
  });
  return { handle, close: async () => dhcp?.close() };
}

/** Tokens set up only the machines of the first install, each once. Any other would be refused with its disk erased. */
function firstInstallTest({ state }: Session): (machine: Machine, install: InstallRecord) => Promise<boolean> {
  const latest = whenChanged([join(state.directory, "state.json")], () => StateFolder.open(state.directory));
  return async ({ name, role }, { reinstall }) => {
    const now = (await latest()) ?? state;
    if ((await openProgress(now)).machines.get(name)?.stage === "done") return false;
    const { installed, machines } = now.record;
    return !installed || (role === "worker" && !reinstall && machines.some((each) => each.name === name));
  };
}

/** A machine that nobody could log in to is refused before it is installed. */
function withLogin(machine: Machine, config: IgnitionConfig | undefined): IgnitionConfig {
  if (config?.passwd?.users?.some((user) => user.sshAuthorizedKeys?.length)) return config;
  throw new BadInput("metal.no-ssh-key", "it would be installed with no SSH key, so apply could not log in", {
    where: machineLabel(machine),
    fix: "Under machineDefaults, set os.authorizedKeys, or ssh.identityFile to a key that has its .pub beside it.",
  });
}

async function assetsOf(
  { task }: Session,
  lock: Lock,
  remote: Remote,
  { os, version }: { readonly os: Os; readonly version: string },
): Promise<[string, string | Buffer][]> {
  const assets: [string, string | Buffer][] = [];
  for (const image of await pinImages(lock, remote, os, netbootKinds(os), task.signal)) {
    const path = assetPath(os, version, image.kind);
    assets.push([path, await fetchImage(remote, image, task)]);
    if (image.kind !== "install") continue;
    // Flatcar's installer checks this against the key that it carries.
    const signature = await cachedAnswer(`${image.digest}.sig`, Number.POSITIVE_INFINITY, task.signal, async () => {
      const response = await remote.http({ url: remote.locate(`${image.url}.sig`), signal: task.signal });
      return (await documentOf(response)).toString("base64");
    });
    assets.push([`${path}.sig`, Buffer.from(signature, "base64")]);
  }
  return assets;
}
