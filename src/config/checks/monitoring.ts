import type { Cluster } from "../cluster.ts";
import type { Problem } from "../problem.ts";
import { type Check, conflict } from "./check.ts";

export const monitoringChecks: readonly Check[] = [{ needs: ["addons"], problems: monitoringProblems }];

function* monitoringProblems({ addons: { prometheus, grafana } }: Cluster): Iterable<Problem> {
  if (grafana && !prometheus) {
    yield conflict(["addons", "grafana"], "has nothing to show without Prometheus", "Set addons.prometheus: true.");
  }
}
