import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { BadInput, messageOf } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { whenChanged } from "../../base/when-changed.ts";
import { type Listener, listen, type Services } from "../../boot/join/http.ts";
import { configRoutes, type ServerLog } from "../../boot/join/routes.ts";
import { bootOf } from "../../config/boot.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { readHost } from "../../config/schema/addresses.ts";
import { canonicalAddress, hostPort, splitHostPort } from "../../net/address.ts";
import { issueLeaf } from "../../pki/issue.ts";
import { PORTS } from "../../render/ports.ts";
import { openNetboot } from "../netboot/index.ts";
import { spareRunningMachines } from "../netboot/running.ts";
import { pkiOf, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { firstInstallSource, type Serving } from "./first-install.ts";
import { pointerFor } from "./pointer.ts";
import { prepareState } from "./prepare.ts";
import { openProgress } from "./progress.ts";

const CERTIFICATE_LIFETIME_MS = 10 * 365 * 86_400_000;
const REFUSALS_REMEMBERED = 1000;

export interface ServeOptions extends CommonOptions {
  /** `host:port`, `host` or `:port`. The default is every address, and the port of `platform.metal.url` or `boot.address`. */
  readonly listen?: string;
  /** On platform metal: for how long network boot hands machines their tokens. */
  readonly tokenWindowMs?: number;
  /** Is told `host:port` once machines can be started. */
  readonly onListening?: (address: string) => void;
}

/** Runs the boot services until `options.signal` aborts. */
export async function serve(loaded: LoadedCluster, options: ServeOptions = {}): Promise<void> {
  const { address, secrets } = bootOf(loaded.cluster);
  const withTokens = secrets === "server";
  if (!withTokens && !loaded.cluster.platform.metal) {
    throw new BadInput("boot.nothing-to-serve", "this cluster's machines fetch nothing from `serve`", {
      where: loaded.locate(["boot"]),
      fix: "Install it with `bootkeel apply`, or set boot.secrets to server.",
    });
  }
  const { host, port } = placeToListen(options.listen, loaded.cluster);
  const listener = await listen(host, port);
  try {
    await withSession(loaded, options, { release: withTokens }, async (session) => {
      const latest = following(session, options, async (now) => now);
      const secure = withTokens ? await configServer(session, options, listener) : undefined;
      await spareRunningMachines(session);
      const netboot = await openNetboot(session, {
        port: listener.port,
        locked: options.locked,
        tokenWindowMs: options.tokenWindowMs,
        async pointerFor({ name }, reached) {
          const now = await latest();
          const { host, port = 80 } = splitHostPort(reached);
          return pointerFor(now, pkiOf(now), { kind: "machine", name }, { server: address ?? hostPort(host, port) });
        },
      });
      listener.offer({ secure, plain: netboot?.handle });
      options.onListening?.(hostPort(listener.host, listener.port));
      const { signal } = session.task;
      if (!signal.aborted) await once(signal, "abort");
      await netboot?.close();
    });
  } finally {
    await listener.close();
  }
}

/** Opens the cluster again whenever its state has changed, since `apply` and `token revoke` may run beside this. */
function following<T>(
  { loaded, state }: Session,
  options: ServeOptions,
  work: (now: Session) => Promise<T>,
): () => Promise<T> {
  return whenChanged([join(state.directory, "state.json")], () => withSession(loaded, options, { state: true }, work));
}

async function configServer(session: Session, options: ServeOptions, listener: Listener): Promise<Services["secure"]> {
  const { state, releases, task } = session;
  await prepareState(session);
  await releases.save();
  const serving: Serving = {
    progress: await openProgress(state),
    blobs: new Map(),
    current: following(session, options, (now) => firstInstallSource(now, serving)),
  };
  await serving.current();
  const { cert, key } = await issueLeaf(
    pkiOf(session).authorities.root.current,
    { commonName: "bootkeel-serve", names: ownNames(session, options, listener), usages: ["server"] },
    { now: new Date(), lifetimeMs: CERTIFICATE_LIFETIME_MS, algorithm: "ecdsa" },
  );
  return { cert, key: key.reveal(), handle: configRoutes(serving.current, logTo(task)) };
}

function ownNames({ loaded }: Session, { listen }: ServeOptions, listener: Listener): string[] {
  const given = [bootOf(loaded.cluster).address, listen, netbootUrl(loaded.cluster)?.host].flatMap(
    (text) => readHost(splitHostPort(text ?? "").host) ?? [],
  );
  const local = Object.values(networkInterfaces()).flatMap((entries = []) => entries.map(({ address }) => address));
  return [...new Set([...given, ...[listener.host, ...local].flatMap((one) => canonicalAddress(one) ?? [])])];
}

function netbootUrl({ platform }: Cluster): URL | undefined {
  return platform.metal?.url ? new URL(platform.metal.url) : undefined;
}

function placeToListen(text: string | undefined, cluster: Cluster): { host?: string; port: number } {
  const url = netbootUrl(cluster);
  const usual = url
    ? Number(url.port || 80)
    : (splitHostPort(bootOf(cluster).address ?? "").port ?? PORTS.configServer);
  if (text === undefined) return { port: usual };
  const anywhere = /^:(\d+)$/.exec(text);
  const { host, port = usual } = anywhere ? { host: undefined, port: Number(anywhere[1]) } : splitHostPort(text);
  if (port <= 65_535 && (host === undefined || readHost(host))) return { host: host && readHost(host), port };
  throw new BadInput("usage.invalid", `--listen cannot be ${JSON.stringify(text)}`, {
    fix: "Write HOST:PORT, such as 192.0.2.1:22623, or :PORT for every address.",
  });
}

/** Machines try again every few seconds, so each refusal is shown once. */
function logTo(task: Task): ServerLog {
  const shown = new Set<string>();
  const warn = (message: string): void => {
    if (shown.size > REFUSALS_REMEMBERED) shown.clear();
    if (!shown.has(message)) task.emit({ type: "warning", message });
    shown.add(message);
  };
  return { refused: (message) => warn(`Refused ${message}`), failed: (error) => warn(messageOf(error)) };
}
