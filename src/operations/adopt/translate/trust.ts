import { createPrivateKey, createPublicKey, X509Certificate } from "node:crypto";
import { tried } from "../../../base/errors.ts";
import { pemPattern } from "../../../base/pem.ts";
import type { Certificate, SigningKey } from "../../../pki/pki.ts";
import { haveSameKey } from "../../../pki/user-authority.ts";
import type { KubeadmCa } from "../kubeadm/authorities.ts";
import { fileOn } from "../kubeadm/documents.ts";
import { kubeletOf } from "../kubeadm/kubelet.ts";
import {
  fileIn,
  flagFile,
  flagOf,
  POD_NAMES,
  type PodKey,
  type StaticPod,
  staticPodOf,
} from "../kubeadm/static-pods.ts";
import type { MachineSurvey } from "../survey/types.ts";
import { type Findings, refusal, unresolved } from "./findings.ts";

/** The keys that a cluster keeps. `etcd` is absent where that is external. */
export interface KeptKeys {
  readonly authorities: Readonly<Partial<Record<KubeadmCa, Certificate>>>;
  readonly serviceAccount: SigningKey;
}

const TRUSTS: readonly (readonly [PodKey, flag: string, KubeadmCa])[] = [
  ["apiServer", "client-ca-file", "kubernetes"],
  ["apiServer", "requestheader-client-ca-file", "front-proxy"],
  ["apiServer", "etcd-cafile", "etcd"],
  ["controllerManager", "client-ca-file", "kubernetes"],
  ["controllerManager", "root-ca-file", "kubernetes"],
  ["controllerManager", "cluster-signing-cert-file", "kubernetes"],
  ["etcd", "trusted-ca-file", "etcd"],
  ["etcd", "peer-trusted-ca-file", "etcd"],
];

export function certificatesIn(text: string | undefined): X509Certificate[] {
  return (text?.match(pemPattern("CERTIFICATE")) ?? []).flatMap(
    (block) => tried(() => new X509Certificate(block)) ?? [],
  );
}

function publicKeyOf(text: string): string | undefined {
  return tried(() => createPublicKey(text).export({ type: "spki", format: "pem" }).toString());
}

export function signingKeyOf(pod: StaticPod): SigningKey | undefined {
  const key = fileIn(pod, flagOf(pod, "service-account-signing-key-file"))?.content;
  const publicKey = key && tried(() => createPrivateKey(key.reveal())) && publicKeyOf(key.reveal());
  return key && publicKey ? { key, publicKey } : undefined;
}

/** Whether a machine trusts the kept keys, and nothing besides, which it would stop trusting. */
export function* trustFindings(machine: MachineSurvey, { authorities, serviceAccount }: KeptKeys): Findings {
  function* check(what: string, text: string | undefined, name: KubeadmCa): Findings {
    const [kept] = certificatesIn(authorities[name]?.cert);
    if (!kept) return;
    const given = certificatesIn(text);
    const others = given.filter((each) => !haveSameKey(each, kept));
    if (others.length === given.length) {
      const fix = "Check that this machine is of the same cluster, and finish any change of CAs first.";
      yield refusal(machine.label, `${what} does not hold the cluster's ${name} CA`, fix);
      return;
    }
    for (const { subject } of others) {
      yield unresolved(
        `${what} also holds the CA ${subject.replaceAll("\n", ", ")}, which would no longer be trusted.`,
      );
    }
  }
  for (const [key, flag, name] of TRUSTS) {
    const pod = staticPodOf(machine, key);
    if (pod?.flags[flag]) yield* check(`${POD_NAMES[key]}'s --${flag}`, flagFile(pod, flag), name);
  }
  const { config, clientCa } = kubeletOf(machine);
  if (config) yield* check("the kubelet's clientCAFile", fileOn(machine, clientCa)?.content.reveal(), "kubernetes");

  const apiServer = staticPodOf(machine, "apiServer");
  if (!apiServer) return;
  if (signingKeyOf(apiServer)?.publicKey !== serviceAccount.publicKey) {
    const message = "it signs service-account tokens with another key than the first control-plane node";
    yield refusal(machine.label, message, "Finish that change of keys first.");
  }
  const accepted = (apiServer.flags["service-account-key-file"] ?? []).flatMap(
    (path) => fileIn(apiServer, path)?.content.reveal().match(pemPattern("[A-Z ]+")) ?? [],
  );
  if (accepted.some((block) => publicKeyOf(block) !== serviceAccount.publicKey)) {
    yield unresolved(
      "kube-apiserver accepts service-account tokens from a second key. To keep that, put its public half in files, " +
        "and name it in components.apiServer.flags.service-account-key-file.",
    );
  }
}
