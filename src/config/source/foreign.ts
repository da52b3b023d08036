import { inputError } from "../problem.ts";
import type { Tree } from "./tree.ts";

const BY_API_GROUP: readonly (readonly [RegExp, string])[] = [
  [/^kubeadm\.k8s\.io\//, "a kubeadm configuration"],
  [/^k0sctl\.k0sproject\.io\//, "a k0sctl file"],
  [/^k0s\.k0sproject\.io\//, "a k0s configuration"],
  [/^kind\.(x-k8s|sigs\.k8s)\.io\//, "a kind configuration"],
  [/^k3d\.io\//, "a k3d configuration"],
  [/^kops(\.k8s\.io)?\//, "a kOps cluster spec"],
  [/^kubeone\.(k8c\.)?io\//, "a KubeOne manifest"],
  [/^eksctl\.io\//, "an eksctl file"],
  [/cluster\.x-k8s\.io\//, "a Cluster API manifest"],
];

const BY_KEYS: readonly (readonly [readonly string[], string])[] = [
  [["clusters", "contexts"], "a kubeconfig"],
  [["baseDomain", "metadata"], "an OpenShift install-config"],
  [["machine", "cluster", "version"], "a Talos machine configuration"],
  [["variant", "version"], "a Butane config"],
  [["ignition"], "an Ignition config"],
  [["nodes", "services"], "an RKE cluster file"],
  [["kind", "metadata"], "a Kubernetes manifest"],
];

/** Names another tool's file, which would otherwise give a page of unknown keys. */
export function refuseForeign({ at, content }: Tree): void {
  if (!(content instanceof Map)) return;
  const written = content.get("apiVersion")?.content;
  const apiVersion = typeof written === "string" ? written : "";
  if (/^\s*bootkeel/i.test(apiVersion)) return;
  const what =
    BY_API_GROUP.find(([group]) => group.test(apiVersion))?.[1] ??
    BY_KEYS.find(([keys]) => keys.every((key) => content.has(key)))?.[1];
  if (what === undefined) return;
  const fix = "Bootkeel has a file of its own. To start one, run: bootkeel init -f NEW-FILE";
  throw inputError("config.other-tool", at, `this is ${what}, not a Bootkeel cluster file`, fix);
}
