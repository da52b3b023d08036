import { expect, test } from "vitest";
import { clusterOf } from "../../../test/harness/cluster-file.ts";
import { findingText } from "../../engine/health/finding.ts";
import type { MemberStatus } from "../../etcd/members.ts";
import { problemsOf, type Seen, warningsOf } from "./concerns.ts";
import type { MachineStatus } from "./machine.ts";

const now = new Date("2030-06-01T12:00:00Z");
const cluster = clusterOf("backup: {every: 1h}");

function seen(c1: Partial<MachineStatus> = {}, rest: Partial<Seen> = {}): Seen {
  const machine: MachineStatus = {
    name: "c1",
    role: "control-plane",
    address: "192.0.2.11",
    node: { ready: true, cordoned: false },
    components: [{ name: "kubelet" }],
    certificate: { path: "/a.crt", notAfter: "2031-01-01T00:00:00.000Z" },
    backup: { version: 1, takenAt: "2030-06-01T10:55:00.000Z" },
  };
  return { machines: [{ ...machine, ...c1 }], etcd: [member("c1", true)], apiAnswers: true, ...rest };
}

function member(name: string, healthy: boolean): MemberStatus {
  return { id: name, name, peerURL: "", role: "follower", healthy };
}

test("a cluster that is well, with a backup only just due, raises nothing", () => {
  expect([...problemsOf(cluster, seen(), now), ...warningsOf(cluster, seen(), now)]).toEqual([]);
});

test.each<[string, Seen, string]>([
  ["a machine that is down", seen({ problem: "it is not running", node: undefined }), "c1: it is not running."],
  [
    "a component",
    seen({ components: [{ name: "agent", problem: "it is not running" }] }),
    "c1: agent: it is not running.",
  ],
  ["a missing Node", seen({ node: undefined }), "c1: its Node is not Ready: there is none."],
  [
    "a silent API, and not each Node behind it",
    seen({ node: undefined }, { apiAnswers: false }),
    "No API server is ready.",
  ],
  ["a lost quorum", seen({}, { etcd: [member("c1", false), member("c2", false)] }), "etcd has no quorum"],
  [
    "one member of three",
    seen({}, { etcd: [member("c1", true), member("c2", false), member("c3", true)] }),
    "c2: its etcd member is not healthy; 2 of 3 are",
  ],
  [
    "an expired certificate",
    seen({ certificate: { path: "/a.crt", notAfter: "2030-05-01T00:00:00.000Z" } }),
    "c1: /a.crt has expired; `bootkeel apply` renews it.",
  ],
])("%s is one problem", (_, state, problem) => {
  expect(problemsOf(cluster, state, now).map(findingText)).toEqual([expect.stringContaining(problem)]);
});

test.each<[string, Seen, string]>([
  [
    "a certificate near its end",
    seen({ certificate: { path: "/a.crt", notAfter: "2030-06-20T00:00:00.000Z" } }),
    "expires on 2030-06-20",
  ],
  ["a stale backup", seen({ backup: { version: 1, takenAt: "2030-06-01T10:00:00.000Z" } }), "stale"],
  ["a failed upload", seen({ backup: { version: 1, takenAt: now.toISOString(), failure: "403" } }), "failed: 403"],
])("%s is one warning", (_, state, warning) => {
  expect(warningsOf(cluster, state, now)).toEqual([expect.stringContaining(warning)]);
});
