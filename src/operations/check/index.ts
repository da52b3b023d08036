import { durationMs } from "../../base/duration.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { withSession } from "../session/open.ts";
import type { CommonOptions } from "../session/types.ts";
import type { Finding } from "./findings.ts";
import { runLiveTest } from "./live-test.ts";

export interface CheckResult {
  readonly passed: boolean;
  /** One for each layer, from the bottom up. */
  readonly findings: readonly Finding[];
}

/** Tests the running cluster with pods of its own, in a namespace that it removes again. */
export function check(loaded: LoadedCluster, options: CommonOptions = {}): Promise<CheckResult> {
  return withSession(loaded, options, { state: true }, async ({ state, machines, releases, connections, task }) => {
    const { network, rollout } = loaded.cluster;
    const test = {
      machines: machines.map(({ name }) => name),
      image: releases.describe(state.record.installed?.kubernetes).images.probe.reference,
      clusterDomain: network.clusterDomain,
      enforcesPolicy: !["flannel", "none"].includes(network.provider),
      patienceMs: durationMs(rollout.patience),
    };
    const findings = await runLiveTest(connections, test, task);
    return { passed: findings.every(({ result }) => result === "passed"), findings };
  });
}
