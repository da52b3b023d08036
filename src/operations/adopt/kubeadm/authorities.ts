import { BootkeelError } from "../../../base/errors.ts";
import type { Secret } from "../../../base/secret.ts";
import type { Certificate } from "../../../pki/pki.ts";
import { checkUserCertificate, checkUserKey } from "../../../pki/user-authority.ts";
import type { MachineSurvey } from "../survey/types.ts";
import { fileIn, flagFile, flagOf, hostPathOf, keyBeside, type PodKey, staticPodOf } from "./static-pods.ts";

/** kubeadm's CAs, and the flag that names each one's certificate. */
export const AUTHORITY_FLAGS = {
  kubernetes: ["apiServer", "client-ca-file"],
  "front-proxy": ["apiServer", "requestheader-client-ca-file"],
  etcd: ["etcd", "trusted-ca-file"],
} as const satisfies Record<string, readonly [PodKey, string]>;

export type KubeadmCa = keyof typeof AUTHORITY_FLAGS;

/** The first machine's CA, with its key from whichever of the machines has it. */
export function authorityOf(name: KubeadmCa, controllers: readonly MachineSurvey[], now: Date): Certificate {
  const [key, flag] = AUTHORITY_FLAGS[name];
  const pods = controllers.flatMap((machine) => staticPodOf(machine, key) ?? []);
  const [first] = pods;
  const where = first?.machine.label;
  const keys: Secret[] = pods.flatMap((pod) => fileIn(pod, keyBeside(flagOf(pod, flag)))?.content ?? []);
  const path = (first && hostPathOf(first, flagOf(first, flag))) ?? `the file of --${flag}`;
  try {
    const certificate = checkUserCertificate(name, flagFile(first, flag) ?? "", now);
    if (keys[0]) return { ...certificate, key: checkUserKey(name, certificate.cert, keys[0]) };
  } catch (error) {
    if (!(error instanceof BootkeelError)) throw error;
    throw new BootkeelError("adopt.bad-authority", error.message, {
      where,
      evidence: [`read from ${path}`],
      fix: "Mend or replace that CA with kubeadm first.",
    });
  }
  throw new BootkeelError("adopt.no-ca-key", `the key of the ${name} CA is missing`, {
    where,
    fix: `Bootkeel issues and renews certificates with it. Put it at ${keyBeside(path)} there, and run this again.`,
  });
}
