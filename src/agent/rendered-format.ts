import type { Outline, StoredFormat } from "../base/stored.ts";

/** For a file that `apply` puts on a machine, and so puts right. */
export function renderedFormat(path: string, fields: Outline["fields"]): StoredFormat {
  const fix = "Run `bootkeel apply`, which installs the agent together with its files.";
  const codes = { damaged: "agent.damaged-file", newer: "agent.config-version" };
  return { name: path, codes, fields, fix, newerFix: fix };
}
