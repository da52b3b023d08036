import type * as z from "zod";
import { BadInput } from "../../base/errors.ts";
import type { SshSettings } from "../../config/cluster.ts";
import { problemsOf } from "../../config/issues.ts";
import { machineLabel } from "../../config/machine.ts";
import { pathText } from "../../config/problem.ts";
import { sshSettings } from "../../config/schema/platform.ts";
import { readUserValues } from "../../config/values.ts";
import type { Host } from "../../host/host.ts";
import { sshHost } from "../../host/ssh/ssh-host.ts";
import { splitHostPort } from "../../net/address.ts";
import { endpointOf } from "../../platforms/ssh/platform.ts";

/** An option's value, checked as the same key of the cluster file would be. */
export function checkedOption<T>(what: string, schema: z.ZodType<T>, given: unknown): T {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  const [problem] = problemsOf(parsed.error.issues, given);
  const message = [what, pathText(problem?.path ?? []), problem?.message].filter(Boolean).join(" ");
  throw new BadInput("usage.invalid", message, { fix: problem?.fix });
}

/** From `[USER@]ADDRESS[:PORT]`: the first machine, and how to log in to all of them. */
export function loginFor(target: string, given: object = {}): { readonly host: string; readonly ssh: SshSettings } {
  const at = target.lastIndexOf("@");
  const named = { ...splitHostPort(target.slice(at + 1)), user: at < 0 ? undefined : target.slice(0, at) };
  const defined = [given, named].flatMap((part) => Object.entries(part).filter(([, value]) => value !== undefined));
  const { host = "", ...ssh } = checkedOption("the SSH", sshSettings, Object.fromEntries(defined));
  return { host, ssh };
}

/** Connects as the `ssh` platform will, and pins host keys in `knownHosts`. */
export function connector(
  ssh: SshSettings,
  directory: string,
  knownHosts: string,
): (name: string, address: string, label?: string) => Host {
  const values = readUserValues({ cluster: { platform: { ssh } }, directory, locate: () => "the SSH settings" });
  const sudoPassword = ssh.sudoPassword && values.secret(ssh.sudoPassword);
  return (name, address, label = machineLabel({ name, address })) =>
    sshHost({ label, endpoint: () => endpointOf({ name, address }, ssh, directory, knownHosts), sudoPassword });
}
