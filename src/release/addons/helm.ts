import { mkdir, readdir, rename, writeFile } from "node:fs/promises";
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
  const unavailable = (said: readonly string[]): BootkeelError =>
    new BootkeelError("addon.chart-unavailable", `helm could not fetch the chart ${name} ${version}`, {
      where: withoutQueries(withoutCredentials(repo)),
      evidence: said.map(withoutQueries),
      fix: "Check the chart's name and version. A private one needs a login in its URL, or for oci://, `helm registry login`.",
    });
  const run = (...args: string[]): Promise<ToolResult> => runTool(helm(), args, { signal: options.signal, env });

  /** Anyone on this computer can read a program's arguments, so a URL with a login or a query goes in a file. */
  const source = async (scratch: string): Promise<string[]> => {
    if (repo.startsWith("oci:")) return [`${repo.replace(/\/+$/, "")}/${name}`];
    const { username, password, search } = new URL(repo);
    if (!username && !password && !search) return [name, `--repo=${repo}`];
    const config = join(scratch, "repositories.yaml");
    await writeFile(config, JSON.stringify({ repositories: [{ name: "private", url: repo }] }), { mode: 0o600 });
    const own = [`--repository-config=${config}`, `--repository-cache=${scratch}`];
    const { ok, stdout, lastLines } = await run("repo", "update", ...own);
    // The reason is on standard output.
    if (!ok) throw unavailable([...withoutCredentials(stdout).trim().split("\n").slice(1), ...lastLines]);
    return [`private/${name}`, ...own];
  };

  return inScratch(async (scratch) => {
    const pulled = join(scratch, "pulled");
    await mkdir(pulled);
    const result = await run("pull", ...(await source(scratch)), `--version=${version}`, `--destination=${pulled}`);
    const [archive] = await readdir(pulled);
    if (!result.ok || !archive) throw unavailable(result.lastLines);
    await rename(join(pulled, archive), options.destination);
  });
}

function withoutQueries(text: string): string {
  return text.replace(/(:\/\/[^\s?]+)\?[^\s"]+/g, "$1");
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
  return runTool(helm(), args, { signal, stdin: chart.values });
}

function helm(): string {
  const path = findProgram("helm");
  if (path) return path;
  throw new BootkeelError("addon.no-helm", "a Helm chart needs helm on PATH", { fix: "Install Helm 3 or later." });
}
