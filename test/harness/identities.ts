import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Project } from "./project.ts";

/** Who the API server takes this kubeconfig's holder for, as `user [groups]`, or else kubectl's complaint. */
export async function whoIs(project: Project, kubeconfig: string): Promise<string> {
  const format = "jsonpath={.status.userInfo.username} {.status.userInfo.groups}";
  return kubectlWith(project, kubeconfig, "auth", "whoami", "-o", format);
}

/** What kubectl prints, whether or not it succeeds. */
export async function kubectlWith(project: Project, kubeconfig: string, ...args: readonly string[]): Promise<string> {
  const file = join(project.directory, "other-kubeconfig");
  writeFileSync(file, kubeconfig, { mode: 0o600 });
  const { code, stdout, stderr } = await (await project.startKubectl(["--kubeconfig", file, ...args])).result;
  return (code === 0 ? stdout : stdout + stderr).trim();
}
