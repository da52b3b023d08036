import type { Action } from "../command.ts";

export const kubeconfig: Action<{ readonly merge?: boolean }> = {
  usage: "kubeconfig",
  summary: "Print the administrator's credentials for kubectl",
  options: { "--merge": "add them to $KUBECONFIG or ~/.kube/config, leaving the other contexts as they are" },
  examples: [
    ["bootkeel kubeconfig --merge", "Add the cluster to your kubeconfig"],
    ["(umask 077; bootkeel kubeconfig > admin.conf)", "Keep it in a private file of its own"],
  ],
  async run(session, { merge }) {
    const [loaded, operation, { toYaml }] = await Promise.all([
      session.load(),
      import("../../operations/kubeconfig.ts"),
      import("../../base/yaml.ts"),
    ]);
    const credentials = await operation.kubeconfig(loaded, session.common);
    if (!merge) return session.result(credentials, () => toYaml(credentials));
    const { mergeKubeconfig, userKubeconfigs } = await import("../merge-kubeconfig.ts");
    const merged = await mergeKubeconfig(credentials, loaded.directory, userKubeconfigs());
    const next = merged.contexts.includes(merged.currentContext)
      ? `The current context is ${merged.currentContext}.`
      : `To switch to it, run: kubectl config use-context ${merged.contexts[0]}`;
    session.result(merged, () => `Merged ${merged.contexts.join(", ")} into ${merged.file}. ${next}`);
  },
};
