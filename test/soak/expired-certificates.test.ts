import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { quote } from "../../src/base/shell.ts";
import { issueLeaf } from "../../src/pki/issue.ts";
import { renewLeaves } from "../../src/pki/rotation.ts";
import { StateFolder } from "../../src/state/folder.ts";
import { eventually, forSuite, Project } from "../harness/index.ts";
import { DAY, wantedTrust } from "../harness/trust.ts";

const KUBELET_SERVING = "/var/lib/kubelet/pki/kubelet-server-current.pem";

const project = forSuite(
  new Project({ machines: [{ name: "c1", role: "control-plane" }], rollout: { patience: "60s" } }),
);
const keyFile = join(project.directory, "state.key");

beforeAll(async () => {
  project.env.BOOTKEEL_KEY_FILE = keyFile;
  await project.apply();
});
afterAll(() => vi.unstubAllEnvs());

/** Puts the cluster where it would be after 400 days switched off. Hosts share this computer's clock. */
async function expireEverything(): Promise<void> {
  vi.stubEnv("BOOTKEEL_KEY_FILE", keyFile);
  const state = await StateFolder.open(project.stateDirectory);
  const trust = state?.trust ?? expect.unreachable();
  const now = new Date(Date.now() - 400 * DAY);
  const expired = await renewLeaves(trust, wantedTrust({ now }));
  await state?.save({ trust: expired });

  const serving = await issueLeaf(
    trust.authorities["kubelet-serving"].current,
    { commonName: "system:node:c1", names: ["c1"], usages: ["server"] },
    { now, lifetimeMs: 365 * DAY, algorithm: "ecdsa" },
  );
  const write = (path: string, text: string): string => `printf %s ${quote(text)} > ${path}`;
  const swaps = Object.entries(expired.leaves).map(
    ([id, { cert, key }]) => `for file in $(grep -rlF ${quote(trust.leaves[id]?.cert.split("\n")[1] ?? "?")} \
      /etc/kubernetes/pki /etc/bootkeel); do ${write("$file", cert)}; ${write(`\${file%.crt}.key`, key.reveal())}; done`,
  );
  await project.hosts.sh("c1", [...swaps, write(KUBELET_SERVING, serving.cert + serving.key.reveal())].join("\n"));
  await project.hosts.powerOff("c1");
  await project.hosts.powerOn("c1");
}

test("a cluster whose certificates have all expired is healthy after one command", async () => {
  await project.kubectl("create", "secret", "generic", "kept", "--from-literal=word=still-here");
  await expireEverything();
  await eventually(() => project.hosts.sh("c1", "grep -rqs 'certificate has expired' /var/log/pods"), 45);

  const { code, stderr } = await project.bootkeel("rotate", "--yes");
  expect(code, stderr).toBe(0);
  expect(stderr).toContain("has expired");
  await project.refreshKubeconfig();
  expect(atob(await project.kubectl("get", "secret", "kept", "-o", "jsonpath={.data.word}"))).toBe("still-here");
  await eventually(() => project.kubectl("-n", "kube-system", "logs", "kube-apiserver-c1", "--tail=1"), 30);
  await project.must("plan", "--exit-code");
});
