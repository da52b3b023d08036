import { existsSync } from "node:fs";
import type { RestorePlan } from "../../operations/backup-restore.ts";
import type { Action, Group } from "../command.ts";
import { counted } from "../display/style.ts";

const create: Action<{ out?: string }> = {
  usage: "create",
  summary: "Write one encrypted archive of etcd, the keys, the cluster file and the lock file",
  details: "It is encrypted to the state's recipients, and read back before it gets its name.",
  options: { "--out <path>": "a new file, or a folder (default: the working folder)" },
  examples: [["bootkeel backup create --out /mnt/backups", "Save a backup in that folder"]],
  async run(session, { out }) {
    const [loaded, { createBackup }] = await Promise.all([session.load(), import("../../operations/backup-create.ts")]);
    const backup = await createBackup(loaded, { out, ...session.common });
    const facts = `${(backup.bytes / 2 ** 20).toFixed(1)} MiB, verified, encrypted to ${counted(backup.recipients.length, "key")}`;
    session.result(backup, () => `Saved ${backup.path} (${facts}).`);
  },
};

export const restore: Action<{ unpack?: boolean; allowRemove?: string[] }> = {
  usage: "restore <archive>",
  summary: "Bring a backup back, onto the same machines or blank ones",
  details: "With no cluster file, it writes and uses the archive's own.",
  options: {
    "--unpack": "only verify the archive and write its cluster file and lock file, to edit first",
    "--allow-remove <machine>...": "let it wipe this machine, which has left the file or changed its address",
  },
  examples: [
    ["bootkeel backup restore prod.backup", "Put the cluster back as it was"],
    ["bootkeel backup restore prod.backup --unpack", "Get the cluster file, to give it new addresses"],
  ],
  async run(session, { unpack, allowRemove }, [archive = ""]) {
    const { files, task } = session;
    if (!unpack) session.requireConfirmable();
    if (unpack || !existsSync(files[0])) {
      const { unpackBackup } = await import("../../operations/backup-unpack.ts");
      const unpacked = await unpackBackup(archive, files[0]);
      const written =
        unpacked.written.length > 0
          ? `Wrote ${unpacked.written.join(" and ")}.`
          : "Its files are here already, and were left as they are.";
      const message = `The backup of ${unpacked.cluster} from ${unpacked.takenAt} is whole. ${written}`;
      if (unpack) return session.result(unpacked, () => message);
      task.emit({ type: "notice", message });
    }
    const [loaded, { restoreBackup }] = await Promise.all([
      session.load(),
      import("../../operations/backup-restore.ts"),
    ]);
    const confirm = (plan: RestorePlan): Promise<boolean> => {
      session.show(() => planText(plan));
      return session.confirm("Restore it?", "no machine was changed");
    };
    const done = await restoreBackup(loaded, archive, {
      confirm,
      allowRemove,
      ...session.common,
    });
    session.result(done, () => `Cluster ${done.cluster} is back as it was at ${done.takenAt}.`);
  },
};

export const backup: Group = {
  usage: "backup",
  summary: "Save the cluster, or bring it back",
  commands: [create, restore],
};

function planText(plan: RestorePlan): string {
  const line = (names: readonly string[], effect: string): string[] =>
    names.length > 0 ? [`  ${names.join(", ")}: ${effect}`] : [];
  return [
    `Cluster ${plan.cluster} goes back to ${plan.takenAt}. All that was written to its API since then is lost.`,
    ...line(plan.rewinds, "the control plane and kubelets stop and start again; etcd's old data is set aside"),
    ...line(plan.installs, "set up from blank"),
    ...line(plan.wipes, "the old machine is wiped"),
    ...line(plan.forgets, "the old machine is forgotten; erase it if it still exists, as it could serve the old data"),
    ...line(plan.unreachable, "does not answer, and is left alone"),
    ...line(
      plan.pools,
      "instances that joined since then, or that know none of these controllers or their CA, are cut off while their containers run on. End them and start new ones; on a cloud, with `bootkeel token revoke POOL` and `bootkeel apply`",
    ),
    ...(plan.revertsKeys
      ? ["All keys go back to the backup's, since its Secrets need its encryption key. Rotate again afterwards."]
      : []),
  ].join("\n");
}
