import { BadInput } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import type { CommonOptions } from "../../operations/session/types.ts";
import { action } from "../command.ts";

interface Identity {
  readonly user?: string;
  readonly group?: readonly string[];
  readonly ttl?: string;
  readonly breakGlass?: boolean;
}

export const kubeconfig = action({
  usage: "kubeconfig",
  summary: "Print credentials for kubectl: the administrator's, or short-lived ones",
  options: {
    "--merge": "add them to $KUBECONFIG or ~/.kube/config, leaving the other contexts as they are",
    "--user <name>": "issue a short-lived certificate for this user",
    "--group <name>...": "a group of that user",
    "--ttl <duration>": "how long it lasts (default: 8h, or 1h with --break-glass)",
    "--break-glass": "issue an all-powerful certificate by SSH alone, with no state folder or key",
  },
  examples: [
    ["bootkeel kubeconfig --merge", "Add the cluster to your kubeconfig"],
    ["bootkeel kubeconfig > admin.conf", "Keep it in a file of its own, which is made private and kept out of git"],
    ["bootkeel kubeconfig --user ada --group developers --ttl 8h", "Issue one that can do only what RBAC grants it"],
  ],
  async run(session, { merge, ...options }) {
    const [loaded, { toYaml }] = await Promise.all([session.load(), import("../../base/yaml.ts")]);
    const credentials = await credentialsFor(loaded, options, session.common);
    if (!merge) {
      await (await import("../secret-output.ts")).guardStandardOutput(loaded.directory);
      return session.result(credentials, () => toYaml(credentials));
    }
    const { mergeKubeconfig, userKubeconfigs } = await import("../merge-kubeconfig.ts");
    const merged = await mergeKubeconfig(credentials, loaded.directory, userKubeconfigs());
    const next = merged.contexts.includes(merged.currentContext)
      ? `The current context is ${merged.currentContext}.`
      : `To switch to it, run: kubectl config use-context ${merged.contexts[0]}`;
    session.result(merged, () => `Merged ${merged.contexts.join(", ")} into ${merged.file}. ${next}`);
  },
});

async function credentialsFor(loaded: LoadedCluster, options: Identity, common: CommonOptions): Promise<JsonObject> {
  const { user, group: groups, ttl, breakGlass } = options;
  if (user === undefined && !groups && ttl === undefined && !breakGlass) {
    return (await import("../../operations/kubeconfig/admin.ts")).kubeconfig(loaded, common);
  }
  const { breakGlassKubeconfig, userKubeconfig } = await import("../../operations/kubeconfig/user.ts");
  if (user !== undefined && !breakGlass) return userKubeconfig(loaded, { ...common, user, groups, ttl });
  if (breakGlass && user === undefined && !groups) return breakGlassKubeconfig(loaded, { ...common, ttl });
  throw new BadInput("usage.bad-argument", "these options do not name one identity", {
    fix: "Give --user, with --group and --ttl if wanted; or --break-glass, with --ttl if wanted.",
  });
}
