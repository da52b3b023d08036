import { isDeepStrictEqual } from "node:util";
import { sha256 } from "../../base/digest.ts";
import { BadInput, BootkeelError, ErrorList } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { BOOTKEEL_VERSION } from "../../base/version.ts";
import { type Cluster, listOf } from "../../config/cluster.ts";
import { etcdMachinesOf, type Machine, machineLabel } from "../../config/machine.ts";
import { STATE_COPY_PATH } from "../../engine/machine/install-manifest.ts";
import type { MachineFacts } from "../../engine/observed.ts";
import { fixedQemuSettings } from "../../platforms/qemu/vm.ts";
import { compareVersions } from "../../release/table.ts";
import type { ConfirmOptions, Session } from "./types.ts";

export function throwAll(code: string, summary: string, errors: readonly BootkeelError[]): void {
  if (errors.length > 1) throw new ErrorList(code, `${errors.length} ${summary}`, errors);
  if (errors[0]) throw errors[0];
}

/** Runs every guard, so that one attempt names all the options that the next needs. The first refusal gives the code. */
export function refuseTogether(...guards: readonly (() => void)[]): void {
  const errors = guards.flatMap((guard) => {
    try {
      guard();
      return [];
    } catch (error) {
      if (error instanceof BootkeelError) return [error];
      throw error;
    }
  });
  if (errors[0]) throwAll(errors[0].code, "things need your consent, and nothing was changed", errors);
}

/** The settings that a running cluster has built on, by their place in the file. */
export function fixedSettings(cluster: Cluster, machines: readonly Machine[]): JsonObject {
  const { network, etcd, platform, security } = cluster;
  return {
    "platform.type": platform.type,
    ...(platform.qemu && fixedQemuSettings(platform.qemu)),
    "network.provider": network.provider,
    ...(!["builtin", "none"].includes(network.provider) && {
      "network.encapsulation": network.encapsulation,
      "network.kubeProxyReplacement": network.kubeProxyReplacement === true,
    }),
    "network.podCIDR": listOf(network.podCIDR).join(", "),
    "network.serviceCIDR": listOf(network.serviceCIDR).join(", "),
    "network.clusterDomain": network.clusterDomain,
    "network.nodePrefix": `ipv4 ${network.nodePrefix.ipv4}, ipv6 ${network.nodePrefix.ipv6}`,
    "security.serviceAccountIssuer": security.serviceAccountIssuer ?? "the default",
    "etcd.dataDir": etcd.dataDir,
    etcd: etcd.external ? "external" : `on ${etcdMachinesOf(cluster, machines)[0]?.role} machines`,
  };
}

/** Refuses, before any write, what cannot be changed in place. */
export function refuseFixedChanges({ loaded, state }: Session, machines: readonly Machine[]): void {
  const { fixed = {}, machines: recorded } = state.record;
  const settings = fixedSettings(loaded.cluster, machines);
  const errors: BootkeelError[] = [];
  for (const [key, was] of Object.entries(fixed)) {
    if (!(key in settings) || was === settings[key]) continue;
    const message = `${key} cannot change from ${was} to ${settings[key]} in a cluster that exists`;
    const fix = "Put it back, or make a new cluster with the new value and move the workloads.";
    errors.push(new BadInput("change.fixed", message, { where: loaded.locate(key.split(".")), fix }));
  }
  const before = new Map(recorded.map((machine) => [machine.name, machine]));
  const owners = new Map(recorded.map((machine) => [machine.address, machine.name]));
  for (const { name, role, address, addresses } of machines) {
    const old = before.get(name);
    const owner = owners.get(address) ?? name;
    const where = loaded.locate(["machines", loaded.cluster.machines.findIndex((entry) => entry.name === name)]);
    if (owner !== name) {
      const fix = `Take ${owner} out first with \`bootkeel machine remove ${owner}\`, then apply.`;
      const message = `${name} has the address ${address}, which still belongs to ${owner}`;
      errors.push(new BadInput("change.machine", message, { where, fix }));
    } else if (old && (old.role !== role || !isDeepStrictEqual(old.addresses, addresses))) {
      const message = `${name} cannot change in place from ${old.role} at ${old.addresses.join(", ")} to ${role} at ${addresses.join(", ")}`;
      const fix = `\`bootkeel machine replace ${name}\` takes the old one out and sets up the new one.`;
      errors.push(new BadInput("change.machine", message, { where, fix }));
    }
  }
  throwAll("change.refused", "changes cannot be made in place", errors);
}

/** Why this state folder, or this Bootkeel, must not touch the machine. */
export function identityProblem({ state }: Session, machine: Machine, facts: MachineFacts): BootkeelError | undefined {
  const { record, stateCopyDigest } = facts;
  if (!record) return undefined;
  const problem = (code: string, message: string, fix: string): BootkeelError =>
    new BootkeelError(code, message, { where: machineLabel(machine), fix });
  const update =
    "Pull the latest state folder, or fetch it from the control-plane nodes with `bootkeel state rebuild`.";
  if (record.clusterId !== state.clusterId) {
    return record.cluster === state.name
      ? problem(
          "state.lost",
          `it already holds a cluster named ${record.cluster}, and ${state.directory} is not that cluster's state`,
          "Name its state folder with --state, or bring that back with `bootkeel state rebuild`. Nothing was changed.",
        )
      : problem(
          "machine.other-cluster",
          `it belongs to the cluster ${record.cluster}`,
          "Remove it from that cluster first, or use another machine. Nothing was changed.",
        );
  }
  if (record.machine !== machine.name) {
    return problem("machine.other-name", `it is this cluster's ${record.machine}`, "Check its address and ssh.host.");
  }
  if (record.bootkeel && compareVersions(record.bootkeel, BOOTKEEL_VERSION) > 0) {
    const message = `Bootkeel ${record.bootkeel} manages it, and this is ${BOOTKEEL_VERSION}`;
    return problem("machine.newer-bootkeel", message, "Upgrade Bootkeel on this computer.");
  }
  if ((record.generation ?? 0) > state.generation) {
    const message = `it has seen generation ${record.generation} of the state, and the state folder is at ${state.generation}`;
    return problem("state.stale", message, update);
  }
  if (record.generation === state.generation && stateCopyDigest && stateCopyDigest !== sha256(state.exportCopy())) {
    return problem(
      "state.stale",
      "its copy of the state and the state folder have each changed in their own way",
      `${update} If that finds this node's copy damaged, delete ${STATE_COPY_PATH} there and apply again.`,
    );
  }
  return undefined;
}

export async function confirmed<Shown extends unknown[]>(
  confirm: ConfirmOptions<Shown>["confirm"],
  ...shown: Shown
): Promise<void> {
  if (confirm && !(await confirm(...shown))) throw new BootkeelError("declined", "nothing was changed");
}

/** A machine goes only if it or its pool is `allowed` by name, or its pool shrinks. `verb` reads like "applying would remove". */
export function refuseRemovals(
  { loaded, machines }: Session,
  going: readonly Machine[],
  allowed: readonly string[],
  verb: string,
): void {
  const mayGo = ({ name, pool }: Machine): boolean =>
    allowed.some((each) => [name, pool].includes(each.toLowerCase())) ||
    (loaded.cluster.pools.some((each) => each.name === pool) && !machines.some((each) => each.name === name));
  const refused = going.filter((machine) => !mayGo(machine));
  if (refused.length === 0) return;
  const flags = [...new Set(refused.map(({ name, pool }) => `--allow-remove ${pool ?? name}`))].join(" ");
  const names = refused.map(({ name }) => name).join(", ");
  throw new BadInput("apply.removal-not-allowed", `${verb} ${names}, with the data there`, {
    fix: `If that is meant, add ${flags}. If not, put it back in the file as it was.`,
  });
}
