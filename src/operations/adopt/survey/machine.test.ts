import { expect, test } from "vitest";
import { folderHost } from "../../../../test/harness/folder-host.ts";
import { quietTask } from "../../../base/events.ts";
import { toYaml } from "../../../base/yaml.ts";
import { surveyMachine } from "./machine.ts";

test("the digest of a machine changes with its encryption keys, though its manifests do not", async () => {
  const command = ["kube-apiserver", "--encryption-provider-config=/etc/keys.yaml"];
  const manifest = toYaml({ spec: { containers: [{ name: "kube-apiserver", command }] } });
  const host = folderHost({ "/etc/kubernetes/manifests/kube-apiserver.yaml": manifest, "/etc/keys.yaml": "one" });
  const digest = async (): Promise<string> => (await surveyMachine(host, quietTask.signal)).digest;
  const before = await digest();
  expect(await digest()).toBe(before);
  await host.run("echo two > /etc/keys.yaml");
  expect(await digest()).not.toBe(before);
});
