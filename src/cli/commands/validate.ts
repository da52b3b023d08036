import { action } from "../command.ts";
import { counted } from "../display/style.ts";

export const validate = action({
  usage: "validate",
  summary: "Check the cluster file, offline",
  details: "With --json, prints it with the defaults filled in and the spellings made canonical.",
  examples: [
    ["bootkeel validate", "Check cluster.yaml"],
    ["bootkeel validate -f base.yaml -f prod.yaml --json", "See what two files add up to"],
  ],
  async run(session) {
    const { cluster } = await session.load();
    const machines = cluster.pools.reduce((sum, pool) => sum + pool.count, cluster.machines.length);
    const facts = `${counted(machines, "machine")} on ${cluster.platform.type}, Kubernetes ${cluster.kubernetes.version}`;
    session.result(cluster, () => `Cluster ${cluster.name} is valid: ${facts}.`);
  },
});
