import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { KEYS, kubeadmSurvey, translatedSurvey } from "../../../test/harness/kubeadm-survey.ts";
import { componentIn, textIn } from "../../../test/harness/render.ts";
import { readUserValues } from "../../config/values.ts";
import { allocatePodRanges } from "../../engine/planner/pod-ranges.ts";
import { credentialsOf } from "../../pki/pki.ts";
import { reconcilePki } from "../../pki/reconcile.ts";
import { openReleases } from "../../release/open.ts";
import { leafRequests, renderMachines, renderManifests } from "../../render/index.ts";
import { loginFor } from "./login.ts";
import { etcdFits } from "./release.ts";
import { adoptedPki, adoptedRecord } from "./state.ts";

const survey = kubeadmSurvey({ names: ["c1", "w1"], on: { w1: { node: { spec: { podCIDRs: ["10.244.2.0/23"] } } } } });
const translation = translatedSurvey(survey, "packages");
const { loaded, cluster } = translation;
const [values, now] = [readUserValues(loaded), new Date()];
const release = (await openReleases({ loaded, values, locked: true })).describe();
const [pki, record] = [await adoptedPki(loaded, survey, translation, now), adoptedRecord(loaded, survey, release)];
const { machines, podRanges } = record;

const credentials = credentialsOf(pki);
const input = {
  cluster,
  values,
  machines,
  release,
  credentials,
  podRanges,
  linkMtu: 1500,
  sharesKernel: false,
  agentCode: "",
};

test("the state has kubeadm's keys, and all that the first plan would issue", async () => {
  expect(pki.authorities.etcd.current.cert).toBe(KEYS.etcd.cert);
  expect(pki.serviceAccount.current.publicKey).toBe(KEYS.serviceAccount.publicKey);
  const installer = new X509Certificate(String(pki.leaves.installer?.cert));
  expect(installer.verify(new X509Certificate(KEYS.ca.cert).publicKey)).toBe(true);
  const requests = leafRequests({ cluster, machines, adminUser: pki.adminUser });
  expect((await reconcilePki(pki, { requests, security: cluster.security, values, now })).changes).toEqual([]);
});

test("a taken-over API server stores Secrets as the others do, and admits anonymous requests as they do", () => {
  const apiServer = componentIn(renderMachines(input), "c1", "kube-apiserver");
  const [{ providers }] = JSON.parse(textIn(apiServer, "encryption.yaml")).resources;
  expect(providers.flatMap(Object.keys)).toEqual(["identity", "secretbox"]);
  expect(textIn(apiServer, "authentication.yaml")).toMatch(/anonymous:\n {2}enabled: true\n$/);
  expect(JSON.stringify(renderManifests(input))).toContain("nodePortAddresses");
});

test("an agent does not restart kubeadm's kube-proxy for having no nftables rules", () => {
  const tablesOf = (hasKubeadmNodes: boolean): string[] => {
    const agent = componentIn(renderMachines({ ...input, hasKubeadmNodes }), "w1", "agent");
    return JSON.parse(textIn(agent, "agent.json")).rules.proxyTables;
  };
  expect([tablesOf(true), tablesOf(false)]).toEqual([[], ["ip kube-proxy"]]);
});

test("new machines get pod ranges that no Node's overlaps, whatever its size", () => {
  const { a, b } = allocatePodRanges(cluster.network, ["a", "b"], podRanges);
  expect([a, b]).toEqual([["10.244.1.0/24"], ["10.244.4.0/24"]]);
});

test("etcd may only move to a later patch", () => {
  const fitting = ["3.5.16", "3.5.21", "3.5.33", "3.6.5"].filter((offered) => etcdFits(["3.5.9", "3.5.21"], offered));
  expect(fitting).toEqual(["3.5.21", "3.5.33"]);
});

test("the address may have a user and a port, and is never taken for an option of ssh", () => {
  expect(loginFor("ada@corp@[2001:db8::1]:2222")).toEqual({
    host: "2001:db8::1",
    ssh: { user: "ada@corp", port: 2222 },
  });
  expect(loginFor("c1", { port: "22", jump: undefined })).toEqual({ host: "c1", ssh: { port: 22 } });
  for (const target of ["-oProxyCommand=x", "-l@c1", "", "ada@", "c1:0"]) {
    expect(() => loginFor(target)).toThrow(expect.objectContaining({ code: "usage.invalid" }));
  }
});
