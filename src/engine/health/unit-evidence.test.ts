import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { tagged } from "../machine/scripts.ts";
import { diagnoseUnit } from "./unit-evidence.ts";

const STARTED = "Started kubelet.service - Kubernetes node agent.";
const STOPPING = "Stopping kubelet.service - Kubernetes node agent...";
const EXITED = "kubelet.service: Main process exited, code=exited, status=1/FAILURE";
const FAILED = 'E1231 kubelet.go:1704] "Failed to start ContainerManager"';
const STARTING_UP = ["a", "b", "c", "d", "e", "f"];

function logOf(journal: readonly string[], pid: string): string[] {
  const script = `systemctl() { :; }; stat() { :; }; journalctl() { [ "$1" = --sync ] || printf '%s\\n' "$JOURNAL"; }
${diagnoseUnit("kubelet.service")}
diagnose`;
  const env = { ...process.env, JOURNAL: journal.join("\n"), pid };
  return tagged(execFileSync("sh", ["-c", script], { env, encoding: "utf8" }), "log");
}

test.skipIf(process.platform !== "linux").each([
  ["why it ended", [STARTED, FAILED, EXITED], "", [FAILED]],
  ["why it ended, while its next run starts", [STARTED, FAILED, EXITED, STARTED, ...STARTING_UP], "", [FAILED]],
  ["its present run, once that is up", [STARTED, FAILED, EXITED, STARTED, ...STARTING_UP], "7", STARTING_UP],
  ["its first run, which is not yet up", [STARTED, "busy"], "", ["busy"]],
  ["no crash from before a restart", [STARTED, FAILED, EXITED, STOPPING, STARTED, ...STARTING_UP], "", STARTING_UP],
  ["the top of a panic", [STARTED, "panic: nil map", ...STARTING_UP, EXITED], "", ["panic: nil map"]],
])("a unit's log shows %s", (_, journal, pid, lines) => {
  expect(logOf(journal, pid)).toEqual(lines);
});
