import { action, usageError } from "../command.ts";

export const ssh = action({
  usage: "ssh <machine> [command...]",
  summary: "Open a shell or run a command on a machine",
  details: "The exit status is the command's own.",
  examples: [
    ["bootkeel ssh c1", "Open a shell"],
    ["bootkeel ssh w1 -- journalctl -u kubelet -n 50", "Run one command"],
  ],
  async run(session, _options, [machine = "", ...command]) {
    // With no --, the -y of `apt install -y` would be taken for ours and dropped in silence.
    if (process.argv.slice(process.argv.length - command.length).join("\0") !== command.join("\0")) {
      throw usageError("a flag among the command's words could be Bootkeel's or its own", "Put -- before the command.");
    }
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/ssh.ts")]);
    return operation.ssh(loaded, machine, command, session.common);
  },
});
