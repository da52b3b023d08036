import { BadInput, BootkeelError } from "../../base/errors.ts";
import { among, notAmong } from "../../base/named.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../../config/machine.ts";
import { factsOf } from "../../engine/observed.ts";
import type { Release } from "../../release/release.ts";
import { compareVersions, minorOf } from "../../release/table.ts";
import { etcdUpgradeProblem, hopsBetween, newest, refuseDowngrade, removedApisIn } from "../../release/upgrades.ts";
import type { ClusterRecord } from "../../state/record.ts";
import type { ObservedMachines, ObservedServers } from "../session/observe.ts";
import type { Session } from "../session/types.ts";

export interface NextRelease {
  /** What this round brings the cluster to. */
  readonly release: Release;
  /** The upgrades that follow it. */
  readonly later: readonly string[];
  /** Why the file's version is passed over. */
  readonly warning?: string;
}

type ObservedCluster = ObservedMachines &
  ObservedServers & { readonly all: readonly Machine[]; readonly settled: boolean; readonly record: ClusterRecord };

/**
 * The control plane moves one minor version at a time, and only from a cluster that is whole: joins, removals and
 * repairs are done first at the version that it runs. With `hold`, no upgrade begins.
 */
export async function nextRelease(session: Session, cluster: ObservedCluster, hold: boolean): Promise<NextRelease> {
  const { releases, state, loaded, task } = session;
  const asked = await releases.resolve(undefined, task);
  const { installed, upgradingTo } = cluster.record;
  if (!installed) return { release: asked, later: [] };
  if (hold) return { release: await releases.resolve(upgradingTo ?? installed.kubernetes, task), later: [] };

  const servers = cluster.all.filter(({ role }) => role !== "worker");
  const silent = notAmong(controllersOf(servers), [...cluster.serving.keys()]);
  // An API server that does not answer may already be on the version that an interrupted upgrade was going to.
  const mayHaveMoved = silent.length > 0 || (await etcdMayHaveMoved(session, cluster));
  const running = newest([installed.kubernetes, ...cluster.serving.values(), (mayHaveMoved && upgradingTo) || ""]);
  const where = loaded.locate(["kubernetes", "version"]);
  const updatesItself =
    loaded.cluster.operator !== undefined || cluster.record.updateSerial !== state.record.updateSerial;
  const isAhead = updatesItself && compareVersions(running, asked.kubernetes) > 0;
  const target = isAhead ? await releases.resolve(running, task) : asked;
  const warning = isAhead
    ? `The cluster has moved ahead of the file: it runs ${running}, and ${where} gives ${asked.kubernetes}. It stays at ${running}; set kubernetes.version to that.`
    : undefined;
  refuseDowngrade(running, target.kubernetes, where);

  // Where the operator's record is lost, the cluster may be past some of these.
  const ahead = hopsBetween(installed.kubernetes, target.kubernetes).filter(
    (hop) => compareVersions(hop, minorOf(running)) >= 0,
  );
  const hops = await Promise.all(ahead.map((hop) => releases.resolve(hop, task)));
  const path = [...hops, target];
  refuseEtcdJumps(session, installed.etcd, path);
  if (target.kubernetes === installed.kubernetes) return { release: target, later: [], warning };

  const announce = (some: readonly Release[]): string[] => some.map(({ kubernetes }) => `upgrade to ${kubernetes}`);
  const [next = target, ...rest] = path;
  const down = among(servers, session.machines).filter(({ name }) => !factsOf(cluster, name));
  // An API that is down is first revived by whoever answers: no machine can be replaced without it.
  if (down.length > 0 && cluster.serving.size > 0) {
    const message = `an upgrade needs ${down.map(({ name }) => name).join(", ")} to answer`;
    throw new BootkeelError("upgrade.machine-down", message, {
      fix: "Bring it back, or replace it with `bootkeel machine replace`, then apply again. Nothing was changed.",
    });
  }
  if (upgradingTo !== undefined || (cluster.settled && silent.length === 0))
    return { release: next, later: announce(rest), warning };
  return { release: await releases.resolve(installed.kubernetes, task), later: announce(path), warning };
}

/** A member stays on its new minor version when the API server beside it is put back, and cannot go back itself. */
async function etcdMayHaveMoved(
  { releases, connections, loaded, task }: Session,
  cluster: ObservedCluster,
): Promise<boolean> {
  const { installed, upgradingTo } = cluster.record;
  if (!installed || !upgradingTo) return false;
  const isOld = (version: string): boolean => minorOf(version) === minorOf(installed.etcd);
  if (isOld((await releases.resolve(upgradingTo, task)).images.etcd.version)) return false;
  const members = etcdMachinesOf(loaded.cluster, cluster.record.machines);
  const statuses = await Promise.allSettled(
    members.map(async (machine) => (await connections.etcdAt(machine)).status()),
  );
  return statuses.some((status) => status.status === "rejected" || !isOld(status.value.version));
}

function refuseEtcdJumps({ loaded }: Session, installed: string, path: readonly Release[]): void {
  if (loaded.cluster.etcd.external) return;
  let from = installed;
  for (const { images } of path) {
    const problem = etcdUpgradeProblem(from, images.etcd.version);
    if (problem) {
      throw new BadInput("upgrade.etcd", problem, {
        where: loaded.locate(["kubernetes"]),
        fix: "Keep the source that the cluster was installed from. For a newer patch of etcd, first run `bootkeel lock --update` and `apply` on the present version.",
      });
    }
    from = images.etcd.version;
  }
}

/** Each API server counts, since it started, the requests for APIs that are to be removed. */
export async function removedApisInUse(
  { connections }: Session,
  controllers: Iterable<Machine>,
  target: string,
): Promise<string[]> {
  const pages = await Promise.all(
    [...controllers].map(async (controller) => (await connections.apiAt(controller)).text("/metrics").catch(() => "")),
  );
  return [...new Set(pages.flatMap((page) => removedApisIn(page, target)))];
}
