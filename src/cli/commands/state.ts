import { BadInput, hasCode } from "../../base/errors.ts";
import type { RebuildResult } from "../../operations/state/rebuild.ts";
import type { Group } from "../command.ts";
import { action } from "../command.ts";
import { table } from "../display/style.ts";
import type { Session } from "../session.ts";
import { rotatedText, rotateWithConsent } from "./rotate.ts";

const rebuild = action({
  usage: "rebuild",
  summary: "Bring a lost or stale state folder back from the control-plane nodes",
  details: "It needs only the cluster file and SSH, and changes no machine.",
  options: { "--new-key": "if every key to the state is lost, gather its secrets from the machines under your own" },
  examples: [
    ["bootkeel state rebuild", "Fetch the state folder"],
    ["BOOTKEEL_KEY_FILE=recovery.key bootkeel state rebuild", "The same, on a computer with only the recovery key"],
  ],
  async run(session, { newKey }) {
    const loaded = await session.load();
    if (newKey) await session.confirm("If no key of yours fits the state, take it over and drop its other recipients?");
    const { rebuildState } = await import("../../operations/state/rebuild.ts");
    const result = await rebuildState(loaded, { ...session.common, newKey });
    session.result(result, () => rebuiltText(result));
  },
});

function rebuiltText({ directory, from, generation, unlocked, lost }: RebuildResult): string {
  const lines = [
    `Rebuilt ${directory} from ${from}, at generation ${generation}.`,
    !unlocked && "No key of yours fits it. Name one with BOOTKEEL_KEY_FILE or, if all are lost, add --new-key.",
    lost.length > 0 && `No machine holds some CAs' keys. Replace them with: bootkeel rotate ca ${lost.join(" ")}`,
  ];
  return lines.filter(Boolean).join("\n");
}

const recipients = action({
  usage: "recipients [action] [key]",
  summary: "Show or change who can read the state's secrets",
  details: "ACTION is list (the default), self, add KEY, remove KEY or recovery FILE. `remove` also takes a name.",
  options: { "--name <name>": "with add or recovery, what to call the recipient" },
  examples: [
    ["bootkeel state recipients self", "Print your own public key, for a colleague to add"],
    ["bootkeel state recipients add age1... --name ada", "Let a colleague read the secrets"],
    [
      "bootkeel state recipients recovery /media/usb/recovery.key",
      "Move the recovery key somewhere safe, or make another",
    ],
    ["bootkeel state recipients remove ada", "Remove a colleague, and be offered a rotation of what they could read"],
  ],
  async run(session, { name }, [action = "list", key]) {
    const operations = await import("../../operations/state/recipients.ts");
    const common = { ...session.common, name };
    if (action === "list" && !key) {
      const list = await operations.listRecipients(await session.load(), common);
      session.result(list, () =>
        table(list.map(({ recipient, name = "", yours }) => [recipient, name, yours ? "yours" : ""])),
      );
    } else if (action === "self" && !key) {
      const { recipient } = await (await import("../../state/identity.ts")).ownRecipient();
      session.result({ recipient }, () => recipient);
    } else if (action === "add" && key) {
      await operations.addRecipient(await session.load(), key, common);
      session.result({ added: key }, () => `Added ${key}.`);
    } else if (action === "recovery" && key) {
      const added = await operations.addRecoveryKey(await session.load(), key, common);
      session.result({ added, file: key }, () => `${key} holds the recovery key ${added}. Keep it off this computer.`);
    } else if (action === "remove" && key) {
      await remove(session, key);
    } else {
      throw new BadInput("usage.bad-argument", "that is not something that `state recipients` does", {
        fix: "Use list, self, add KEY, remove KEY or recovery FILE.",
      });
    }
  },
});

async function remove(session: Session, removed: string): Promise<void> {
  const { removeRecipient } = await import("../../operations/state/recipients.ts");
  const loaded = await session.load();
  await session.confirm(`Remove ${removed}?`);
  const { rotationUnderWay } = await removeRecipient(loaded, removed, session.common);
  // They could read the new keys of a rotation that has begun, so finishing it is not enough.
  const commands = `${rotationUnderWay ? "`bootkeel rotate resume`, then " : ""}\`bootkeel rotate all\``;
  session.task.emit({
    type: "notice",
    message: `Removed. What they could read stays valid until you run ${commands}.`,
  });
  // A script that says --yes to a removal has not agreed to restarting every pod.
  const offer = !session.yes && !rotationUnderWay;
  const rotated = offer ? await rotateWithConsent(session, loaded, { what: "all" }).catch(unlessDeclined) : undefined;
  session.result({ removed, rotated }, () => (rotated ? rotatedText(rotated) : ""));
}

function unlessDeclined(error: unknown): undefined {
  if (!hasCode(error, "declined")) throw error;
}

export const state: Group = {
  usage: "state",
  summary: "Rebuild the state folder, and choose who can read it",
  commands: [rebuild, recipients],
};
