import type { JsonObject } from "../base/json.ts";
import { file, toJson } from "./components/component.ts";
import type { MachineFile } from "./machine-config.ts";
import { PATHS, type PairPaths } from "./paths.ts";

export interface KubeconfigInput {
  /** The cluster's name. */
  readonly name: string;
  /** Each gives its name to a cluster entry and a context. The first is current. */
  readonly servers: readonly { readonly name: string; readonly url: string }[];
  /** PEM, as are `cert` and `key`. */
  readonly ca: string;
  readonly user: string;
  readonly cert: string;
  readonly key: string;
}

/** A kubeconfig for a person, with everything in it. */
export function kubeconfigFor({ name, servers, ca, user, cert, key }: KubeconfigInput): JsonObject {
  const base64 = (text: string): string => Buffer.from(text).toString("base64");
  // Named after the cluster too, so that it can be merged into a file with other clusters' users.
  const account = `${user}@${name}`;
  const login = { "client-certificate-data": base64(cert), "client-key-data": base64(key) };
  return kubeconfig(servers, { "certificate-authority-data": base64(ca) }, account, login);
}

/** A kubeconfig for a program on a machine. It names its credentials by path, and so holds no secret. */
export function kubeconfigText(url: string, ca: string, login: JsonObject): string {
  return toJson(kubeconfig([{ name: "local", url }], { "certificate-authority": ca }, "local", login));
}

function kubeconfig(
  servers: KubeconfigInput["servers"],
  trust: JsonObject,
  user: string,
  login: JsonObject,
): JsonObject {
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: servers.map(({ name, url }) => ({ name, cluster: { server: url, ...trust } })),
    users: [{ name: user, user: login }],
    contexts: servers.map(({ name }) => ({ name, context: { cluster: name, user } })),
    "current-context": servers[0]?.name,
  };
}

export function kubeconfigFile(path: string, server: string, { cert, key }: PairPaths): MachineFile {
  const text = kubeconfigText(server, PATHS.ca, { "client-certificate": cert, "client-key": key });
  return { ...file(path, text), mode: 0o600 };
}
