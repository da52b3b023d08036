import { homedir } from "node:os";
import { dirname, isAbsolute, relative, resolve } from "node:path";
import { action, usageError } from "../command.ts";
import type { Session } from "../session.ts";

export const adopt = action({
  usage: "adopt [address]",
  summary: "Write the cluster file for a running kubeadm cluster",
  details:
    "ADDRESS is [USER@]HOST of a control-plane node. It reads every machine over SSH, and changes none: " +
    "`plan` then shows the takeover, and `apply` does it.",
  options: {
    "--name <name>": "the cluster's name (default: kubeadm's clusterName)",
    "--source <source>": "where binaries and images come from: upstream, packages or a bundle (default: upstream)",
    "--port <port>": "every machine's SSH port",
    "--identity-file <path>": "the private key to log in with",
    "--jump <host>": "a host to connect through, as [user@]host[:port]",
    "--ssh-config <path>": "read in place of ~/.ssh/config",
    "--sudo-password-env <name>": "the environment variable that holds the password for sudo",
    "--undo": "give the cluster back to kubeadm, which is possible until its first upgrade or rotation",
  },
  examples: [
    ["bootkeel adopt admin@192.0.2.11 --name prod", "Read the cluster, and get cluster.yaml"],
    ["bootkeel adopt admin@192.0.2.11 --jump bastion.example.test", "The same, through a jump host"],
    ["bootkeel adopt --undo", "Undo a takeover, whether or not it has finished"],
  ],
  async run(session, { undo, ...options }, [target]) {
    if (undo && target === undefined && Object.keys(options).length === 0) return giveBack(session);
    if (undo) throw usageError("--undo takes all that it needs from the cluster file", "Run: bootkeel adopt --undo");
    if (!target) throw usageError("a control-plane node's address is missing", "Run: bootkeel adopt [USER@]ADDRESS");
    const { name, source, port, identityFile, jump, sshConfig, sudoPasswordEnv } = options;
    const [file] = session.files;
    const path = (given: string | undefined): string | undefined => given && pathForFile(given, dirname(file));
    const [operation, { adoptedText }, { ignoreUsualSecrets }] = await Promise.all([
      import("../../operations/adopt/index.ts"),
      import("../display/adopted.ts"),
      import("../secret-output.ts"),
    ]);
    const result = await operation.adopt(target, {
      ...session.common,
      file,
      name,
      source: /[./\\]/.test(source ?? "") ? path(source) : source,
      ssh: {
        port,
        identityFile: path(identityFile),
        jump,
        configFile: path(sshConfig),
        sudoPassword: sudoPasswordEnv && { env: sudoPasswordEnv },
      },
    });
    await ignoreUsualSecrets(dirname(file));
    session.result(result, (paint) => adoptedText(result, paint));
  },
});

async function giveBack(session: Session): Promise<void> {
  const loaded = await session.load();
  session.requireConfirmable();
  const { undoAdoption } = await import("../../operations/adopt/undo.ts");
  const result = await undoAdoption(loaded, { ...session.common, confirm: session.confirmPlan });
  const lines = [
    result.changed
      ? "kubeadm runs the cluster again. Its join tokens are gone: `kubeadm token create` makes another."
      : "kubeadm runs the cluster, so there was nothing to undo.",
    "`apply` would take it over again. If you do not want that, delete the cluster file and the state folder, which holds the CAs' keys and any backup.",
  ];
  session.result(result, () => lines.join("\n"));
}

/** A path from the command line as a cluster file in `folder` should have it, so that colleagues can use it too. */
function pathForFile(given: string, folder: string): string {
  if (given.startsWith("~")) return given;
  if (!isAbsolute(given)) return `./${relative(folder, resolve(given))}`;
  return given.startsWith(`${homedir()}/`) ? `~${given.slice(homedir().length)}` : given;
}
