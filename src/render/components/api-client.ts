import type { Machine } from "../../config/machine.ts";
import { flagValue } from "../../config/settings/policy.ts";
import type { Context } from "../context.ts";
import { kubeconfigFile } from "../kubeconfig.ts";
import type { Component } from "../machine-config.ts";
import { PATHS, pairAt } from "../paths.ts";
import { probes } from "../pod.ts";
import { LOCAL_API_URL, PORTS } from "../ports.ts";
import { CALLER_FLAGS } from "./apiserver.ts";
import { file, pairFiles } from "./component.ts";
import { flagWords, type OwnFlags } from "./flags.ts";
import { controlPlaneFlags, type StaticPod, staticPodComponent } from "./static-pod.ts";

interface ApiClient extends Pick<StaticPod, "files"> {
  readonly key: "controllerManager" | "scheduler";
  readonly cpu: string;
  readonly health: { readonly live: string; readonly ready: string };
  readonly flags?: OwnFlags;
}

/** What the controller manager and the scheduler have in common. Each talks to its own machine's API server. */
export function apiClient(context: Context, machine: Machine, { key, cpu, health, ...own }: ApiClient): Component {
  const { cluster, credentials } = context;
  const what = key === "scheduler" ? key : "controller-manager";
  const kubeconfig = `${PATHS.kubernetes}/${what}.conf`;
  const identity = pairAt(`${PATHS.pki}/${what}`);
  const serving = pairAt(`${PATHS.pki}/${what}-serving`);
  const user = controlPlaneFlags(cluster, key);
  const opensPaths = flagValue(user, "authorization-always-allow-paths") !== undefined;
  const flags = {
    ...CALLER_FLAGS,
    kubeconfig,
    "authentication-kubeconfig": kubeconfig,
    "authorization-kubeconfig": kubeconfig,
    // The lookup would end the process while the API server is still starting; CALLER_FLAGS say the same.
    "authentication-skip-lookup": true,
    // The default, which the probes need beside any paths of the user's.
    "authorization-always-allow-paths": opensPaths ? "/healthz,/readyz,/livez" : undefined,
    "bind-address": "127.0.0.1",
    "tls-cert-file": serving.cert,
    "tls-private-key-file": serving.key,
    "leader-elect": true,
    profiling: false,
    ...own.flags,
  };
  return staticPodComponent(context, {
    name: `kube-${what}`,
    image: `kube-${what}`,
    settings: key,
    args: flagWords(flags, user),
    container: {
      resources: { requests: { cpu } },
      ...probes({ host: "127.0.0.1", port: PORTS[key], scheme: "HTTPS" }, health),
    },
    mounts: [
      { name: "k8s-certs", hostPath: PATHS.pki, type: "Directory" },
      { name: "kubeconfig", hostPath: kubeconfig, type: "File" },
    ],
    files: [
      file(PATHS.ca, credentials.authority("kubernetes").bundle),
      file(PATHS.frontProxyCa, credentials.authority("front-proxy").bundle),
      ...pairFiles(credentials, `${what}/${machine.name}`, identity),
      ...pairFiles(credentials, `${what}-serving/${machine.name}`, serving),
      kubeconfigFile(kubeconfig, LOCAL_API_URL, identity),
      ...own.files,
    ],
  });
}

export function scheduler(context: Context, machine: Machine): Component {
  const health = { live: "/livez", ready: "/readyz" };
  return apiClient(context, machine, { key: "scheduler", cpu: "100m", health, files: [] });
}
