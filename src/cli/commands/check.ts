import type { Finding } from "../../operations/check/findings.ts";
import { action, EXIT } from "../command.ts";
import { harmless, indent, type Paint } from "../display/style.ts";

const COLOURS = { passed: "green", failed: "red", skipped: "dim" } as const;

export const check = action({
  usage: "check",
  summary: "Test pods, Services, DNS, policy, logs and exec on the running cluster",
  details:
    "It runs two or three small pods on each node, in a namespace that it removes again. Exits with 1 if a test fails.",
  examples: [["bootkeel check", "Find out whether the cluster works, and if not, in which layer"]],
  async run(session) {
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/check/index.ts")]);
    const result = await operation.check(loaded, session.common);
    session.result(result, (paint) => result.findings.map((finding) => findingText(finding, paint)).join("\n"));
    return result.passed ? EXIT.done : EXIT.failed;
  },
});

function findingText({ layer, summary, result, evidence, fix }: Finding, paint: Paint): string {
  const details = [...evidence, ...(fix ? [fix] : [])].map((line) => indent(harmless(line), 9));
  return [`${paint(COLOURS[result], result.padEnd(8))} ${layer}: ${summary}`, ...details].join("\n");
}
