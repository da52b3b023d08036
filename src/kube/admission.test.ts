import { expect, onTestFinished, test, vi } from "vitest";
import { deadWebhook } from "./admission.ts";
import { type KubeClient, KubeError } from "./client.ts";

const configuration = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "ValidatingWebhookConfiguration",
  metadata: { name: "policy" },
  webhooks: [{ name: "slow.example.test", timeoutSeconds: 30 }],
};

test.each([
  ["answers 504", 504, 20, "admission.dead-webhook"],
  ["resets the stream as the time runs out", 0, 20, "admission.dead-webhook"],
  ["is lost early on", 0, 1, undefined],
  ["refuses late, for a reason of its own", 403, 20, undefined],
])("a slow webhook is blamed or not, when the API server %s", async (_, status, seconds, code) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const send = async () => {
    vi.advanceTimersByTime(seconds * 1000);
    throw new KubeError(status, "it failed");
  };

  expect((await deadWebhook({} as KubeClient, [configuration], { what: "new pods", send }))?.code).toBe(code);
});
