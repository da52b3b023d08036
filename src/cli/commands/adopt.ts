import { homedir } from "node:os";
import { dirname, isAbsolute, relative, resolve } from "node:path";
import { action } from "../command.ts";

export const adopt = action({
  usage: "adopt <address>",
  summary: "Write a cluster file and a state folder for a running kubeadm cluster",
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
  },
  examples: [
    ["bootkeel adopt admin@192.0.2.11 --name prod", "Read the cluster, and get cluster.yaml"],
    ["bootkeel adopt admin@192.0.2.11 --jump bastion.example.test", "The same, through a jump host"],
  ],
  async run(session, { name, source, port, identityFile, jump, sshConfig, sudoPasswordEnv }, [target = ""]) {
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

/** A path from the command line as a cluster file in `folder` should have it, so that colleagues can use it too. */
function pathForFile(given: string, folder: string): string {
  if (given.startsWith("~")) return given;
  if (!isAbsolute(given)) return `./${relative(folder, resolve(given))}`;
  return given.startsWith(`${homedir()}/`) ? `~${given.slice(homedir().length)}` : given;
}
