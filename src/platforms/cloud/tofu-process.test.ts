import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { quietTask } from "../../base/events.ts";
import { type Invocation, runTofu } from "./tofu-process.ts";

function running(script: string, more: Partial<Invocation> = {}): Invocation {
  return { program: "/bin/sh", args: ["-c", script], files: {}, env: {}, ...more };
}

test("an interrupt is passed on, and the run ends only when the program has saved its work", async () => {
  const stop = new AbortController();
  let [saved, directory] = ["", ""];
  const invocation = running(
    `trap 'sleep 0.1; echo state >saved; exit 1' INT; echo '{"@level":"info"}'; while :; do sleep 0.02; done`,
    {
      onMessage: () => stop.abort(new Error("interrupted")),
      collect: async (folder) => {
        [saved, directory] = [readFileSync(join(folder, "saved"), "utf8"), folder];
      },
    },
  );
  await expect(runTofu(invocation, { ...quietTask, signal: stop.signal })).rejects.toThrow("interrupted");
  expect(saved).toBe("state\n");
  await expect.poll(() => existsSync(directory), { timeout: 30_000 }).toBe(false);
});

test("a run that makes resources gets no signal, and the user is told why it goes on", async () => {
  const stop = new AbortController();
  const notices: unknown[] = [];
  const script = `echo '{"@level":"info","type":"'"$PWD"'"}'; until [ -e told ]; do sleep 0.02; done; echo finished`;
  const invocation = running(script, {
    finishes: true,
    onMessage({ type: folder }) {
      stop.abort(new Error("interrupted"));
      writeFileSync(join(String(folder), "told"), "");
    },
  });
  expect(await runTofu(invocation, { emit: (event) => notices.push(event), signal: stop.signal })).toContain(
    "finished",
  );
  expect(notices).toEqual([{ type: "notice", message: expect.stringMatching(/finishes first.*`kill \d+`/) }]);
});

test("a run that is interrupted before it starts makes nothing", async () => {
  const signal = AbortSignal.abort(new Error("interrupted"));
  await expect(runTofu(running("exit 0", { finishes: true }), { ...quietTask, signal })).rejects.toThrow("interrupted");
});

test("a failure gives OpenTofu's own diagnosis, and not its other messages", async () => {
  const diagnostic = {
    severity: "error",
    summary: "No valid credential sources found",
    detail: "See the guide.",
    address: "aws_vpc.main",
  };
  const script = `echo '{"@message":"noise"}'; echo '${JSON.stringify({ "@level": "error", diagnostic })}'; exit 1`;
  await expect(runTofu(running(script), quietTask)).rejects.toMatchObject({
    code: "cloud.tofu-failed",
    evidence: ["aws_vpc.main: No valid credential sources found", "See the guide."],
    fix: expect.stringContaining("Log in"),
  });
});
