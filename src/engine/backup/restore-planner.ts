import { etcdMachinesOf } from "../../config/machine.ts";
import type { Blob } from "../../release/release.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import { componentOf, type Desired } from "../desired.ts";
import { liftAlarms } from "../etcd/upkeep-planner.ts";
import type { Observed } from "../observed.ts";
import { awaitApiServer, startFoundation } from "../planner/bring-up.ts";
import { type After, Graph } from "../planner/graph.ts";
import type { Planned } from "../planner/index.ts";
import { type MachineSteps, stepsFor } from "../planner/machine-steps.ts";
import { initialBootstrap } from "../planner/membership.ts";
import { REISSUE_TOKENS, WITHDRAW_CAS } from "../rotate/planner.ts";

/** What holds or serves the old data, and what would start it again. */
const HALTED: readonly ComponentName[] = [
  "operator",
  "agent",
  "kubelet",
  "keepalived",
  "kube-controller-manager",
  "kube-scheduler",
  "kube-apiserver",
  "etcd",
];

export interface Restore {
  readonly snapshot: Blob;
  /** New for each restore. It gives etcd a new identity, which members that missed the restore cannot join. */
  readonly token: string;
  /** etcd's revision afterwards. */
  readonly revision: number;
  /** The key that signed the backup's tokens has been replaced since. */
  readonly oldTokens?: boolean;
}

/**
 * Replaces etcd's data and ends with the API serving it; an ordinary plan then starts the rest. Nothing stops until
 * every member has unpacked the snapshot, and no member gets the new data while another still has the old.
 */
export function planRestore(
  desired: Desired,
  observed: Observed,
  { snapshot, token, revision, oldTokens }: Restore,
): Planned {
  const graph = new Graph();
  // As `existing`, a member that loses its data later can never found a cluster of its own.
  const founding = initialBootstrap(token, etcdMachinesOf(desired.cluster, desired.machines));
  const bootstrap = { ...founding, state: "existing" } as const;
  const halted = { stopped: HALTED, removed: HALTED, bootstrap };
  const machines = stepsFor(graph, desired, observed, desired.machines, () => halted);
  const servers = machines.filter((machine) => machine.role !== "worker");
  const members = servers.filter((machine) => componentOf(machine.diff.config, "etcd"));

  let done: After = machines.flatMap((machine) => {
    const prepared = machine.prepare(machine.record());
    if (!members.includes(machine)) return prepared;
    const action = { kind: "stageSnapshot", snapshot, bootstrap, revision } as const;
    return machine.add("stage", { summary: "unpack the snapshot beside etcd's data", after: prepared, action });
  });
  const halt = (name: string, some: readonly MachineSteps[], names: readonly ComponentName[]): After => {
    const steps = some.flatMap((machine) => {
      const components = names.filter((each) => componentOf(machine.diff.config, each));
      if (!machine.diff.facts.record) return [];
      const action = { kind: "halt", components } as const;
      return machine.add(name, {
        summary: `stop ${components.join(", ")}`,
        after: done,
        disrupts: "workloads",
        action,
      });
    });
    return steps.length > 0 ? steps : done;
  };
  done = halt("halt", machines, HALTED.slice(0, -1));
  done = halt("halt-etcd", members, ["etcd"]);
  // kube-proxy may have seen the API servers leave, and a new one takes its place.
  const sweep = {
    summary: "remove the rules that the stopped kube-proxy left",
    after: done,
    action: { kind: "sweepProxyChains" },
  } as const;
  const nodes = machines.filter(({ diff, role }) => diff.facts.record && role !== "etcd");
  done = [...done, ...nodes.flatMap((machine) => machine.add("sweep", sweep))];
  for (const [kind, summary] of [
    ["setAsideEtcdData", "set aside any etcd data that it has"],
    ["adoptSnapshot", "make the snapshot etcd's data"],
  ] as const) {
    done = members.flatMap((machine) =>
      machine.add(kind, { summary, after: done, disrupts: "workloads", action: { kind } }),
    );
  }

  const etcdUp = servers.flatMap((machine) => startFoundation(machine, done));
  // A snapshot holds the alarms that were raised when it was taken.
  const writable = liftAlarms(graph, etcdUp);
  const apiUp = servers.flatMap((machine) => awaitApiServer(machine, false, writable));
  const summary = "remove the Nodes and leases of machines that are gone";
  const cleared = graph.add("forget", { summary, after: apiUp, action: { kind: "forgetOldMachines" } });
  for (const machine of servers) {
    machine.add("reconnect", { summary: "restart the kubelet", after: cleared, action: { kind: "reconnectKubelet" } });
  }
  // The restored objects may still trust a CA that has been rotated out since.
  graph.add("rotate:extensions", { ...WITHDRAW_CAS, after: cleared });
  if (oldTokens) graph.add("rotate:token-secrets", { ...REISSUE_TOKENS, after: cleared });
  return { steps: graph.steps, later: [] };
}
