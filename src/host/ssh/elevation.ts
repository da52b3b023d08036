import { BootkeelError } from "../../base/errors.ts";
import { lastLines } from "../checked.ts";

export function wrongSudoPassword(where: string): BootkeelError {
  return new BootkeelError("ssh.sudo-wrong-password", "sudo refuses the password", {
    where,
    fix: "Correct the value that ssh.sudoPassword points at. It was tried once, so as not to lock the account.",
  });
}

const CAUSES = [
  {
    said: /password is required|[Ii]nteractive authentication is required/,
    code: "ssh.sudo-needs-password",
    message: "sudo wants a password",
    fix: "Set ssh.sudoPassword to {env: NAME} or {file: PATH} in the cluster file, or give the user NOPASSWD in sudoers.",
  },
  {
    said: /must have a tty/,
    code: "ssh.sudo-needs-terminal",
    message: "sudo insists on a terminal",
    fix: "Add `Defaults:USER !requiretty` to sudoers for this user.",
  },
  {
    said: /sudoers|not allowed to|may not run sudo|I'm afraid I can't/,
    code: "ssh.sudo-denied",
    message: "the SSH user may not run commands as root",
    fix: "Allow the user all commands in sudoers, or set ssh.user to one who is allowed.",
  },
  {
    said: /sudo: (command )?not found/,
    code: "ssh.sudo-missing",
    message: "the SSH user is not root, and sudo is not installed",
    fix: "Install sudo there, or set ssh.user to root.",
  },
] as const;

/** Why a login gave no root shell, from what the machine said instead. */
export function noRootShell(where: string, said: string): BootkeelError {
  const { code, message, fix } = CAUSES.find((cause) => cause.said.test(said)) ?? {
    code: "ssh.no-shell",
    message: "the SSH login works but runs no commands",
    fix: "Use a user with an ordinary shell, no forced command and a password that has not expired.",
  };
  return new BootkeelError(code, message, { where, evidence: lastLines(said, 4), fix });
}
