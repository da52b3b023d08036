import type { JsonObject } from "../../../base/json.ts";
import { canonical } from "../../../state/format.ts";
import { documentIn, objectsAt, wordsAt } from "../kubeadm/documents.ts";
import { flagFile, type StaticPod } from "../kubeadm/static-pods.ts";
import { type Findings, note, refusal, unresolved } from "./findings.ts";

function entriesOf(pod: StaticPod): JsonObject[] {
  return objectsAt(documentIn(flagFile(pod, "encryption-provider-config")), "resources");
}

/** How an API server stores Secrets. It writes with the first, and reads with any. */
export function secretProviders(pod: StaticPod): JsonObject[] {
  const providers = entriesOf(pod)
    .filter((entry) => wordsAt(entry, "resources").includes("secrets"))
    .flatMap((entry) => objectsAt(entry, "providers"));
  return providers.length > 0 ? providers : [{ identity: {} }];
}

export function* encryptionFindings(pods: readonly StaticPod[]): Findings {
  const [first] = pods;
  if (!first) return;
  for (const pod of pods) {
    const { label } = pod.machine;
    const others = entriesOf(pod)
      .filter((entry) => objectsAt(entry, "providers").some((provider) => !provider.identity))
      .flatMap((entry) => wordsAt(entry, "resources"))
      .filter((resource) => resource !== "secrets");
    if (pod.flags["encryption-provider-config"] && entriesOf(pod).length === 0) {
      const fix = "Without its keys, the stored Secrets would be lost. Put the file back.";
      yield refusal(label, "its API server's --encryption-provider-config cannot be read", fix);
    } else if (others.length > 0) {
      const fix = "Store them in the clear first, as Kubernetes' manual shows under decrypting data at rest.";
      yield refusal(label, `it encrypts ${others.join(", ")}, and Bootkeel keeps keys only for Secrets`, fix);
    } else if (canonical(secretProviders(pod)) !== canonical(secretProviders(first))) {
      const message = `it has other encryption keys than ${first.machine.label}`;
      yield refusal(label, message, "Finish that change of keys first.");
    }
  }
  yield secretProviders(first).some(({ kms }) => kms)
    ? unresolved("Secrets are encrypted through a KMS plugin. They would move to a key on the control-plane nodes.")
    : note("Every Secret is stored again, encrypted with a new key.");
}
