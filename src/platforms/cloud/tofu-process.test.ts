import { existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { quietTask } from "../../base/events.ts";
import { type Invocation, runTofu } from "./tofu-process.ts";

function running(script: string, more: Partial<Invocation> = {}): Invocation {
  return {
    program: "/bin/sh",
    args: ["-c", script],
    directory: mkdtempSync(join(tmpdir(), "bootkeel-")),
    env: {},
    ...more,
  };
}

test("an interrupt is passed on, and the run ends only when the program has saved its work", async () => {
  const stop = new AbortController();
  let saved = "";
  const invocation = running(
    `trap 'sleep 0.1; echo state >saved; exit 1' INT; echo '{"@level":"info"}'; while :; do sleep 0.02; done`,
    {
      onMessage: () => stop.abort(new Error("interrupted")),
      collect: async () => {
        saved = readFileSync(join(invocation.directory, "saved"), "utf8");
      },
    },
  );
  await expect(runTofu(invocation, { ...quietTask, signal: stop.signal })).rejects.toThrow("interrupted");
  expect(saved).toBe("state\n");
  await expect.poll(() => existsSync(invocation.directory), { timeout: 30_000 }).toBe(false);
});

test.each([true, false])(
  "an interrupt waits for the cloud's answers only if the run only adds: %s",
  async (onlyAdds) => {
    const stop = new AbortController();
    const line = (type: string, addr: string) =>
      `'${JSON.stringify({ "@level": "", type, hook: { resource: { addr } } })}'`;
    const messages = [
      line("apply_start", "first"),
      line("apply_start", "b"),
      line("apply_progress", "first"),
      line("apply_complete", "b"),
      line("apply_start", "a"),
      line("apply_progress", "a"),
    ];
    // It says each only once the one before has been heard.
    const script = `trap 'exit 1' INT; i=0
    for message in ${messages.join(" ")}; do echo "$message"; i=$((i + 1)); until [ -e heard$i ]; do sleep 0.01; done; done
    while :; do sleep 0.02; done`;
    const heard: string[] = [];
    const invocation = running(script, {
      onlyAdds,
      onMessage({ hook }) {
        stop.abort(new Error("interrupted"));
        heard.push(String(hook?.resource.addr));
        if (onlyAdds) writeFileSync(join(invocation.directory, `heard${heard.length}`), "");
      },
    });
    await expect(runTofu(invocation, { ...quietTask, signal: stop.signal })).rejects.toThrow("interrupted");
    expect(heard).toHaveLength(onlyAdds ? messages.length : 1);
  },
);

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
