import { posix } from "node:path";
import { quote } from "../../base/shell.ts";
import { PATHS } from "../../render/paths.ts";

/** Bootkeel's own folder on a machine. */
export const MACHINE_HOME = "/var/lib/bootkeel";
/** JSON: which cluster the machine belongs to. See `MachineRecord`. */
export const RECORD_PATH = `${MACHINE_HOME}/machine.json`;
/** Controllers only: the state folder as one text, its secrets still encrypted. */
export const STATE_COPY_PATH = PATHS.stateCopy;
/** Files that were there before Bootkeel wrote its own, under their full paths, to be put back on removal. */
export const ORIGINALS = `${MACHINE_HOME}/originals`;
/** `<component>/<path>`: the files of the last configuration that was healthy. */
export const PREVIOUS = `${MACHINE_HOME}/previous`;
/** On an adopted machine, while there is a way back: kubeadm's `files/` under their full paths, and its kubelet's units. */
export const KUBEADM_COPY = `${MACHINE_HOME}/kubeadm`;
/** Exists from a machine's `before` hook until its `after` hook. */
export const HOOK_PENDING_PATH = `${MACHINE_HOME}/hook-pending`;
/** Gone after a reboot: the lock, and when each component was last started. */
export const RUN_DIRECTORY = PATHS.run;

/**
 * What Bootkeel made on a machine, one `KIND VALUE` a line, each written before the thing itself is made, so a
 * line may name something that does not exist. The first line is `version 1`. The kinds:
 *
 * - `file PATH`: a file or link of ours. If `ORIGINALS/PATH` exists, that was there before.
 * - `secret PATH`: that file has held a secret, so its content is never shown.
 * - `dir PATH`: a folder that did not exist. Parents come first. Others may have put files in it since.
 * - `tree PATH`: a folder that is ours with all that it holds.
 * - `contents PATH`: a folder that existed and was empty, perhaps a mount point. What it holds is ours.
 *   Of etcd's folder, under either kind, only what etcd and a restore have made is ours.
 * - `mode MODE PATH`: that folder's permissions at the time, which containerd and etcd change.
 * - `unit NAME`: a unit that we enabled.
 */
export const INSTALL_MANIFEST_PATH = `${MACHINE_HOME}/ledger`;

export interface MachineRecord {
  readonly version: 1;
  readonly clusterId: string;
  readonly cluster: string;
  readonly machine: string;
  /** Controllers only: the state folder's generation, and the version of Bootkeel that wrote it. */
  readonly generation?: number;
  readonly bootkeel?: string;
}

/**
 * Shell functions for scripts that change a machine. The install manifest is read once and searched in memory, and
 * `printf` is built in, so a file costs one process and its content is in no process's arguments.
 */
export const INSTALL_MANIFEST_FUNCTIONS = `set -eu
umask 022
[ -d ${MACHINE_HOME} ] || mkdir -p -m 755 ${MACHINE_HOME}
[ -s ${INSTALL_MANIFEST_PATH} ] || echo 'version 1' > ${INSTALL_MANIFEST_PATH}
nl='
'
ledger="$nl$(cat ${INSTALL_MANIFEST_PATH})$nl"
noted() { case $ledger in *"$nl$1 $2$nl"*) return 0;; esac; return 1; }
note() { noted "$1" "$2" || { printf '%s %s\\n' "$1" "$2" >> ${INSTALL_MANIFEST_PATH}; ledger="$ledger$1 $2$nl"; }; }
folder() { [ -d "$1" ] || { note dir "$1"; mkdir -p "$1"; }; }
claim() {
  noted file "$1" && return
  [ ! -d "$1" ] || { echo "$1 is a folder, and a file cannot take its place" >&2; exit 1; }
  if [ -e "$1" ] || [ -L "$1" ]; then
    [ -d ${ORIGINALS} ] || mkdir -m 700 ${ORIGINALS}
    mkdir -p "${ORIGINALS}\${1%/*}"
    cp -a "$1" "${ORIGINALS}$1"
  fi
  note file "$1"
}
`;

/** Lines that make these folders and their parents, noting each one that is new. */
export function makeFolders(folders: readonly string[]): string {
  const all = new Set<string>();
  for (const folder of folders) {
    for (let path = folder; path !== "/"; path = posix.dirname(path)) all.add(path);
  }
  return [...all]
    .sort()
    .map((path) => `folder ${quote(path)}`)
    .join("\n");
}
