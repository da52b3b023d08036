import { BootkeelError } from "../../base/errors.ts";
import { quote } from "../../base/shell.ts";
import { lastLines } from "../checked.ts";
import type { Endpoint } from "./endpoint.ts";
import { fingerprint, keyAtLine } from "./known-hosts.ts";

/** What a server that is starting, busy or restarting does to a connection. */
const PASSING = /Connection (refused|reset|closed)|exchange_identification|Broken pipe|Temporary failure/;
const SILENT = /timed out|No route to host|Network is unreachable|Host is (down|unreachable)|not responding/;

/** The lines of `ssh -v` that it would print without `-v`. */
export function plainLines(log: string): string[] {
  return lastLines(log.replace(/^(debug\d:|OpenSSH_|Authenticated to |Transferred:|Bytes per second).*$/gm, ""), 4);
}

/** The fingerprint of the last server's key. A jump host of the user's ssh_config comes before it. */
export function offeredFingerprint(log: string): string | undefined {
  return [...log.matchAll(/^debug1: Server host (?:key|certificate): \S+ (SHA256:[\w+/]+)/gm)].at(-1)?.[1];
}

/** Key files that might have logged in, had ssh been able to read them. */
export function unusedKeyFiles(log: string): string[] {
  const accepted = log.matchAll(/^debug1: Server accepts key: (\/.*?) \S+ SHA256:/gm);
  const unread = log.matchAll(/^debug1: Trying private key: (\/.*?)\r?$/gm);
  return [...accepted, ...unread].map((match) => String(match[1]).replace(/-cert\.pub$/, ""));
}

export function takesPasswords(log: string): boolean {
  return /Permission denied \(.*(password|keyboard-interactive)/.test(log);
}

export function mayPass(log: string): boolean {
  const said = plainLines(log).join("\n");
  return PASSING.test(said) && !SILENT.test(said);
}

export function unreachable(where: string, message: string, log: string): BootkeelError {
  return new BootkeelError("host.unreachable", message, {
    where,
    evidence: plainLines(log),
    fix: "Check that the machine is on, that sshd runs there, and that its address and SSH port are right.",
  });
}

/** Why a connection did not open, from the log of `ssh -v`. */
export function diagnose(endpoint: Endpoint, log: string): BootkeelError {
  const failure = (code: string, message: string, fix: string): BootkeelError =>
    new BootkeelError(code, message, { where: endpoint.label, evidence: plainLines(log), fix });

  if (log.includes("REMOTE HOST IDENTIFICATION HAS CHANGED")) return hostKeyChanged(endpoint, log);
  if (log.includes("Host key verification failed")) {
    return failure(
      "ssh.host-key-untrusted",
      "your SSH configuration does not trust its host key, or that of a jump host on the way",
      "Connect once with ssh yourself and check the fingerprint, or add the key to your known_hosts.",
    );
  }
  if (/Permission denied \(|Too many authentication failures/.test(log)) return loginRefused(endpoint, log);
  if (log.includes("Could not resolve hostname") && !mayPass(log)) {
    return failure("ssh.unknown-host", `the name ${endpoint.host} does not resolve`, "Correct the name, or your DNS.");
  }
  if (log.includes("Unable to negotiate")) {
    return failure(
      "ssh.no-common-algorithm",
      "its sshd and your ssh have no algorithm in common",
      "Allow one of the algorithms that it offers in your ssh_config, or update the older side.",
    );
  }
  if (log.includes("administratively prohibited")) {
    return failure(
      "ssh.jump-forbidden",
      "the jump host does not allow connections to it",
      "Allow them with AllowTcpForwarding and PermitOpen in the jump host's sshd_config.",
    );
  }
  return unreachable(endpoint.label, "cannot be reached over SSH", log);
}

function hostKeyChanged({ label, pin }: Endpoint, log: string): BootkeelError {
  const [, file = pin.file, line] = /^Offending \S+ key in (.*):(\d+)\r?$/m.exec(log) ?? [];
  const name = /^Host key for (\S+) has changed/m.exec(log)?.[1] ?? pin.name;
  const known = keyAtLine(file, Number(line));
  return new BootkeelError("ssh.host-key-changed", "its SSH host key has changed", {
    where: label,
    evidence: [
      `known:   ${known ? fingerprint(known) : "another key"} (${file})`,
      `offered: ${offeredFingerprint(log)}`,
    ],
    fix:
      "Someone may be intercepting the connection. If the machine was reinstalled and the offered key is its own, " +
      `trust it again with: ssh-keygen -R ${quote(name)} -f ${quote(file)}`,
  });
}

function loginRefused({ label }: Endpoint, log: string): BootkeelError {
  const exposed = /^Permissions \d+ for '(.*)' are too open/m.exec(log)?.[1];
  if (exposed) {
    return new BootkeelError("ssh.key-exposed", `ssh will not use ${exposed}, because other users can read it`, {
      where: label,
      fix: `chmod 600 ${quote(exposed)}`,
    });
  }
  const user = [...log.matchAll(/^debug1: Authenticating to \S+ as '(.*)'/gm)].at(-1)?.[1];
  const offered = [...log.matchAll(/^debug1: Offering public key: (.*? SHA256:\S+)/gm)].map(
    ([, key]) => `offered ${key}`,
  );
  return new BootkeelError("ssh.login-refused", `it refuses the SSH login${user ? ` of ${user}` : ""}`, {
    where: label,
    evidence: [...(offered.length > 0 ? offered : ["no key was found to offer"]), ...plainLines(log).slice(-2)],
    fix: "Set ssh.user and ssh.identityFile in the cluster file, or add your key to that user's authorized_keys.",
  });
}
