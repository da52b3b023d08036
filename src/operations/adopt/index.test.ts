import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { KEYS, kubeadmSurvey, type MachineEdits, PKI } from "../../../test/harness/kubeadm-survey.ts";
import { scratchFolder } from "../../../test/harness/trust.ts";
import { loadCluster } from "../../config/load.ts";
import type { releasesIn } from "../../release/open.ts";
import { StateFolder } from "../../state/folder.ts";
import { type AdoptResult, adopt } from "./index.ts";
import { visit } from "./visit.ts";

// The soaks have real machines and a real source. These are about what is written on this computer.
vi.mock("./visit.ts");
vi.mock("../../release/open.ts", async (original) => {
  const module = await original<{ releasesIn: typeof releasesIn }>();
  const offline: typeof releasesIn = async (...given) => {
    const releases = await module.releasesIn(...given);
    return { ...releases, resolve: async () => releases.describe() };
  };
  return { ...module, releasesIn: offline };
});

function emptyFolder(): string {
  vi.stubEnv("BOOTKEEL_KEY_FILE", join(scratchFolder(), "identity.txt"));
  onTestFinished(() => void vi.unstubAllEnvs());
  return scratchFolder();
}

function adoptIn(
  folder: string,
  edits: MachineEdits = {},
  etcdVersion = "3.5.16",
  source?: string,
): Promise<AdoptResult> {
  // With an ECDSA CA, since RSA leaves take seconds.
  const files = { [`${PKI}/ca.crt`]: KEYS.etcd.cert, [`${PKI}/ca.key`]: KEYS.etcd.key.reveal(), ...edits.files };
  const survey = kubeadmSurvey({ all: { ...edits, files } });
  const nodes = survey.nodes.map((node) => ({ ...node, etcdVersion }));
  vi.mocked(visit).mockResolvedValue({ survey: { ...survey, nodes }, knownHosts: "c1 key\n" });
  return adopt("admin@c1.example.test", { file: join(folder, "cluster.yaml"), name: "prod", source });
}

test("it writes a file that loads, a state that opens, and private copies that git ignores", async () => {
  const folder = emptyFolder();
  const all = { apiServer: { flags: { "token-auth-file": `${PKI}/tokens` } }, files: { [`${PKI}/tokens`]: "t,ada,1" } };
  const { file, copies } = await adoptIn(folder, all);
  const { cluster } = await loadCluster([file]);
  expect([cluster.platform.ssh, cluster.machines[0]?.ssh]).toEqual([{ user: "admin" }, { host: "c1.example.test" }]);
  const state = await StateFolder.open(join(folder, ".bootkeel/prod"));
  expect(state?.pki?.authorities.kubernetes.current.key.reveal()).toBe(KEYS.etcd.key.reveal());
  expect(state?.record).toMatchObject({ podRanges: { c1: ["10.244.0.0/24"] }, adoption: { stage: "machines" } });
  expect(state?.record).not.toHaveProperty("confinedFromStart");
  expect(readFileSync(join(folder, ".bootkeel/prod/known_hosts"), "utf8")).toBe("c1 key\n");
  expect(copies.map((path) => statSync(path).mode & 0o777)).toEqual([0o600]);
  expect(readFileSync(join(folder, ".gitignore"), "utf8")).toBe("/prod-files\n");
});

test("it replaces no cluster file, and no state but that of its own unused attempt", async () => {
  const folder = emptyFolder();
  const { file } = await adoptIn(folder);
  await expect(adoptIn(folder)).rejects.toMatchObject({ code: "adopt.exists" });
  rmSync(file);
  await adoptIn(folder);
  rmSync(file);
  const state = await StateFolder.open(join(folder, ".bootkeel/prod"));
  await state?.save({ record: { ...state.record, adoption: undefined } });
  await expect(adoptIn(folder)).rejects.toMatchObject({ code: "state.exists" });
});

test("an etcd that is newer than the source's is pinned where it can be, and otherwise nothing is written", async () => {
  const folder = emptyFolder();
  await expect(adoptIn(folder, {}, "3.5.21", "packages")).rejects.toMatchObject({ code: "adopt.etcd-version" });
  expect(readdirSync(folder)).toEqual([]);
  await adoptIn(folder, {}, "3.6.4");
  expect(readFileSync(join(folder, "prod.lock"), "utf8")).toMatch(/1\.33\.4\/etcd"?: "3\.6\.4"/);
});
