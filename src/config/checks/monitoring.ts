import type { Cluster } from "../cluster.ts";
import type { Problem } from "../problem.ts";
import { type Check, conflict } from "./check.ts";

export const monitoringChecks: readonly Check[] = [{ needs: ["addons"], problems: monitoringProblems }];

function* monitoringProblems({ addons: { prometheus, grafana } }: Cluster): Iterable<Problem> {
  if (grafana && !prometheus) {
    yield conflict(["addons", "grafana"], "has nothing to show without Prometheus", "Set addons.prometheus: true.");
  }
  for (const [index, address] of prometheus?.alertmanagers.entries() ?? []) {
    const { username, password } = new URL(address);
    if (username === "" && password === "") continue;
    const fix = "Give the URL alone. Prometheus's configuration is no place for a secret.";
    yield conflict(["addons", "prometheus", "alertmanagers", index], "holds a login", fix, "config.inline-secret");
  }
}
