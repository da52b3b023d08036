import { readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { findProgram } from "../../base/find-program.ts";
import { inScratch } from "../cache.ts";
import type { Proxies } from "../remote/route.ts";
import { runTool, type ToolResult, withoutCredentials } from "../tools.ts";

export interface RemoteChart {
  readonly repo: string;
  readonly name: string;
  readonly version: string;
}

/** Helm's own log-ins and CAs apply. The archive is written to `destination`. */
export function pullChart(
  { repo, name, version }: RemoteChart,
  options: { readonly destination: string; readonly proxies: Proxies; readonly signal: AbortSignal },
): Promise<void> {
  const { http = "", https = "", noProxy } = options.proxies;
  const env = { HTTP_PROXY: http, HTTPS_PROXY: https, NO_PROXY: noProxy.join(",") };
  const from = repo.startsWith("oci:") ? [`${repo.replace(/\/+$/, "")}/${name}`] : [name, `--repo=${repo}`];
  return inScratch(async (scratch) => {
    const args = ["pull", ...from, `--version=${version}`, `--destination=${scratch}`];
    const result = await runTool(helm(), args, { signal: options.signal, env });
    const [archive] = await readdir(scratch);
    if (result.ok && archive) return rename(join(scratch, archive), options.destination);
    throw new BootkeelError("addon.chart-unavailable", `helm could not fetch the chart ${name} ${version}`, {
      where: withoutCredentials(repo),
      evidence: result.lastLines,
      fix: "Check the chart's name and version. A private one needs `helm registry login` first.",
    });
  });
}

export interface Templating {
  /** A folder or an archive. */
  readonly path: string;
  readonly release: string;
  readonly namespace: string;
  readonly kubernetes: string;
  /** YAML. It goes to standard input, since it may hold secrets. */
  readonly values: string;
}

/** The chart's objects as YAML, with its CRDs and hooks. No cluster is asked. */
export async function templateChart(chart: Templating, signal: AbortSignal): Promise<ToolResult> {
  const options = [`--namespace=${chart.namespace}`, `--kube-version=${chart.kubernetes}`, "--values=-"];
  const args = ["template", chart.release, chart.path, "--include-crds", "--skip-tests", ...options];
  return runTool(helm(), args, { signal, input: Buffer.from(chart.values) });
}

function helm(): string {
  const path = findProgram("helm");
  if (path) return path;
  throw new BootkeelError("addon.no-helm", "a Helm chart needs helm on PATH", { fix: "Install Helm 3 or later." });
}
