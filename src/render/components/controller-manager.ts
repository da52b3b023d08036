import type { Machine } from "../../config/machine.ts";
import { renewableLifetimeMs } from "../../pki/lifetimes.ts";
import type { Context } from "../context.ts";
import type { Component } from "../machine-config.ts";
import { PATHS } from "../paths.ts";
import { apiClient } from "./api-client.ts";
import { file, filesOf } from "./component.ts";

// A signer's file must hold one certificate, while ca.crt holds two during a rotation.
export const CLIENT_SIGNER = { cert: `${PATHS.pki}/ca-signer.crt`, key: `${PATHS.pki}/ca.key` };
const SERVING_SIGNER = {
  cert: `${PATHS.pki}/kubelet-serving-ca-signer.crt`,
  key: `${PATHS.pki}/kubelet-serving-ca.key`,
};

export function controllerManager(context: Context, machine: Machine): Component {
  const { cluster, credentials } = context;
  const flags = {
    "cluster-name": cluster.name,
    "allocate-node-cidrs": false,
    "use-service-account-credentials": true,
    // Some forty controllers each make an account and a token before they start.
    "kube-api-qps": 100,
    "kube-api-burst": 200,
    "root-ca-file": PATHS.ca,
    "service-account-private-key-file": PATHS.serviceAccountKey,
    "cluster-signing-duration": `${Math.round(renewableLifetimeMs(cluster.security) / 1000)}s`,
    "cluster-signing-kube-apiserver-client-cert-file": CLIENT_SIGNER.cert,
    "cluster-signing-kube-apiserver-client-key-file": CLIENT_SIGNER.key,
    "cluster-signing-kubelet-client-cert-file": CLIENT_SIGNER.cert,
    "cluster-signing-kubelet-client-key-file": CLIENT_SIGNER.key,
    "cluster-signing-kubelet-serving-cert-file": SERVING_SIGNER.cert,
    "cluster-signing-kubelet-serving-key-file": SERVING_SIGNER.key,
  };
  const files = [
    file(PATHS.serviceAccountKey, credentials.serviceAccount.signingKey),
    ...filesOf(credentials.authority("kubernetes").signer, CLIENT_SIGNER),
    ...filesOf(credentials.authority("kubelet-serving").signer, SERVING_SIGNER),
  ];
  const health = { live: "/healthz", ready: "/healthz" };
  return apiClient(context, machine, { key: "controllerManager", cpu: "200m", health, flags, files });
}
