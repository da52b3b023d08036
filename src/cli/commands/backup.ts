import { existsSync } from "node:fs";
import type { LoadedCluster } from "../../config/loaded.ts";
import { inMiB } from "../../etcd/space.ts";
import type { ListedBackup } from "../../operations/backup/list.ts";
import type { RestoreOptions, RestorePlan } from "../../operations/backup/restore.ts";
import type { Group } from "../command.ts";
import { action } from "../command.ts";
import { counted, titled } from "../display/style.ts";
import type { Session } from "../session.ts";
import { VOLUME_LOSS } from "./apply.ts";

const NO_BACKUP = "There is no backup yet. `bootkeel backup create` makes one.";
const OUT = { "--out <path>": "a new file, or a folder (default: the working folder)" };

const create = action({
  usage: "create",
  summary: "Write one encrypted archive of etcd, the keys, the cluster file and the lock file",
  details: "It is encrypted to the state's recipients, and read back before it gets its name.",
  options: OUT,
  examples: [["bootkeel backup create --out /mnt/backups", "Save a backup in that folder"]],
  async run(session, { out }) {
    const [loaded, { createBackup }] = await Promise.all([session.load(), import("../../operations/backup/create.ts")]);
    const backup = await createBackup(loaded, { out, ...session.common });
    const facts = `${inMiB(backup.bytes)}, verified, encrypted to ${counted(backup.recipients.length, "key")}`;
    session.result(backup, () => `Saved ${backup.path} (${facts}).`);
  },
});

const list = action({
  usage: "list [address]",
  summary: "List the backups on the control-plane nodes, in the bucket and in the state folder",
  details: "With an s3:// address it lists that place alone, and needs no cluster file.",
  examples: [
    ["bootkeel backup list", "See what there is to go back to"],
    ["bootkeel backup list s3://example-backups/prod/", "Look in a bucket"],
  ],
  async run(session, _options, [address]) {
    const { listBackups, listBucket } = await import("../../operations/backup/list.ts");
    const backups = address
      ? await listBucket(address, { ...session.common, loaded: await loadIfPresent(session) })
      : await listBackups(await session.load(), session.common);
    session.result(backups, (paint) => titled(["NAME", "SIZE", "WHERE"], backups.map(rowOf), paint) || NO_BACKUP);
  },
});

const fetch = action({
  usage: "fetch [name]",
  summary: "Copy a backup to this computer",
  details: "Give a name from `backup list`, or an s3:// address. Without one, it fetches the newest.",
  options: OUT,
  examples: [["bootkeel backup fetch --out /mnt/backups", "Keep the newest backup off the cluster"]],
  async run(session, { out }, [name]) {
    const { fetchBackup, fetchFromBucket } = await import("../../operations/backup/fetch.ts");
    const fetched = name?.startsWith("s3://")
      ? await fetchFromBucket(name, { out, ...session.common, loaded: await loadIfPresent(session) })
      : await fetchBackup(await session.load(), { name, out, ...session.common });
    const verdict = fetched.verified ? "verified" : "not verified: no key on this computer opens it";
    session.result(fetched, () => `Saved ${fetched.path} (${inMiB(fetched.bytes)}, ${verdict}).`);
  },
});

export const restore = action({
  usage: "restore <archive>",
  summary: "Bring a backup back, onto the same machines or blank ones",
  details: "The archive is a file or an s3:// address. With no cluster file, it writes and uses the archive's own.",
  options: {
    "--unpack": "only verify the archive and write its cluster file and lock file, to edit first",
    "--allow-remove <machine>...": "let it wipe this machine, which has left the file or changed its address",
    ...VOLUME_LOSS,
  },
  examples: [
    ["bootkeel backup restore prod.backup", "Put the cluster back as it was"],
    ["bootkeel backup restore prod.backup --unpack", "Get the cluster file, to give it new addresses"],
  ],
  async run(session, { unpack = false, ...allowed }, [archive = ""]) {
    if (!unpack) session.requireConfirmable();
    const { withArchive } = await import("../../operations/backup/bucket.ts");
    const loaded = archive.startsWith("s3://") ? await loadIfPresent(session) : undefined;
    await withArchive(loaded, archive, session.task, (path) => restoreFrom(session, path, unpack, allowed));
  },
});

async function restoreFrom(session: Session, archive: string, unpack: boolean, allowed: RestoreOptions): Promise<void> {
  const { files, task } = session;
  if (unpack || !existsSync(files[0])) {
    const { unpackBackup } = await import("../../operations/backup/unpack.ts");
    const unpacked = await unpackBackup(archive, files[0]);
    const written =
      unpacked.written.length > 0
        ? `Wrote ${unpacked.written.join(" and ")}.`
        : "Its files are here already, and were left as they are.";
    const message = `The backup of ${unpacked.cluster} from ${unpacked.takenAt} is whole. ${written}`;
    if (unpack) return session.result(unpacked, () => message);
    task.emit({ type: "notice", message });
  }
  const [loaded, { restoreBackup }] = await Promise.all([session.load(), import("../../operations/backup/restore.ts")]);
  const confirm = session.asking("Restore it?", planText, "no machine was changed");
  const done = await restoreBackup(loaded, archive, { confirm, ...allowed, ...session.common });
  session.result(done, () =>
    done.lostClaims.length > 0
      ? `Cluster ${done.cluster} has its objects of ${done.takenAt} back, but not the data of ${done.lostClaims.join(", ")}.`
      : `Cluster ${done.cluster} is back as it was at ${done.takenAt}.`,
  );
}

function loadIfPresent(session: Session): Promise<LoadedCluster | undefined> {
  return existsSync(session.files[0]) ? session.load() : Promise.resolve(undefined);
}

function rowOf({ name, bytes, copies, earlierCluster }: ListedBackup): string[] {
  const places = copies.map(({ machine, path }) => machine ?? path.slice(0, -name.length)).join(", ");
  return [name, inMiB(bytes), `${places}${earlierCluster ? " (of an earlier cluster)" : ""}`];
}

export const backup: Group = {
  usage: "backup",
  summary: "Save the cluster, or bring it back",
  commands: [create, list, fetch, restore],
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
      "instances that joined since then, or that know none of these control-plane nodes or their CA, are cut off while their containers run on. End them and start new ones; on a cloud, with `bootkeel token revoke POOL` and `bootkeel apply`",
    ),
  ].join("\n");
}
