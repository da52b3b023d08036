import type { Group } from "../command.ts";
import { action } from "../command.ts";

const key = action({
  usage: "key <file>",
  summary: "Make the key that signs a channel, and print its public half",
  details: "If the file exists, it only prints. Whoever holds the key chooses what the cluster's machines run as root.",
  examples: [["bootkeel channel key channel.key", "Get the value of operator.channel.publicKey"]],
  async run(session, _options, [file = ""]) {
    const { publicKey, made } = await (await import("../../operations/operator/channel.ts")).channelKey(file);
    if (made) session.task.emit({ type: "notice", message: `Made ${file}. Keep it private: git will not take it.` });
    session.result({ publicKey }, () => publicKey);
  },
});

const write = action({
  usage: "write <version...>",
  summary: "Write a signed feed of these Kubernetes versions, with their programs and images",
  details: "The feed replaces the folder's earlier one. Any web server can serve the folder.",
  options: {
    "--out <dir>": "the channel's folder (required)",
    "--key <file>": "the key that `channel key` made (required)",
    "--arch <arch>...": "amd64 (the default) or arm64",
  },
  examples: [["bootkeel channel write 1.33 1.34 --key channel.key --out stable", "Offer two updates"]],
  async run(session, { out, key: keyFile, arch }, versions) {
    const [loaded, { writeChannel }] = await Promise.all([
      session.load(),
      import("../../operations/operator/channel.ts"),
    ]);
    const options = { out, keyFile, versions, architectures: arch, locked: session.common.locked };
    const written = await writeChannel(loaded, options, session.task);
    session.result(written, () => `${written.directory} offers Kubernetes ${written.kubernetes.join(", ")}.`);
  },
});

export const channel: Group = {
  usage: "channel",
  summary: "Write the signed feed from which the release operator takes updates",
  commands: [key, write],
};
