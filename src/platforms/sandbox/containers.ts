import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { tried } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { quote } from "../../base/shell.ts";
import { systemdOwnsCgroups } from "./cgroups.ts";
import type { Sandbox } from "./record.ts";
import { asRoot } from "./root.ts";

const COLLECTION_MS = 10_000;

/** The command line of runc for one sandbox, which sees no other containers. */
export function runc(sandbox: Sandbox): string {
  return `runc --root ${sandbox.runtime}/runc${systemdOwnsCgroups() ? " --systemd-cgroup" : ""}`;
}

export function bundleOf(sandbox: Sandbox, id: string): string {
  return `${sandbox.runtime}/containers/${id}`;
}

/** The fields of /proc/PID/stat that tell a live process from a dead one, and from a later one with its number. */
function identity(stat: string): { readonly alive: boolean; readonly since: string | undefined } {
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return { alive: fields[0] !== "Z" && fields[0] !== "X", since: fields[19] };
}

function read(file: string): string | undefined {
  return tried(() => readFileSync(file, "utf8"));
}

/** What has become of the process that once had this /proc/PID/stat: nothing, if it has left the process table. */
function present(recorded: string | undefined): { readonly alive: boolean } | undefined {
  const now = recorded && read(`/proc/${Number.parseInt(recorded, 10)}/stat`);
  return now && identity(now).since === identity(recorded).since ? identity(now) : undefined;
}

/** Whether the process whose /proc/PID/stat was copied to this file still runs. Needs no root. */
export function stillRuns(statFile: string): boolean {
  return present(read(statFile))?.alive ?? false;
}

/**
 * Does `work`, which kills these processes, and waits until this computer's init has collected them: until then each
 * is still listed, and holds its pid namespace. Some inits take seconds, and a container's may never do it.
 */
export async function untilCollected(statFiles: readonly string[], work: () => Promise<void>): Promise<void> {
  const recorded = statFiles.map(read);
  await work();
  const deadline = performance.now() + COLLECTION_MS;
  while (recorded.some(present) && performance.now() < deadline) await sleep(50);
}

export function statFileOf(sandbox: Sandbox, id: string): string {
  return `${bundleOf(sandbox, id)}/started`;
}

export function isRunning(sandbox: Sandbox, id: string): boolean {
  return stillRuns(statFileOf(sandbox, id));
}

/**
 * Kills a container, and removes its cgroups. Its mounts and network go with its last process. On cgroup v1 a frozen
 * process does not die, and a runc inside that was killed at work leaves its own container frozen.
 */
function deleteScript(sandbox: Sandbox, id: string): string {
  const [folder, remove] = [`${sandbox.runtime}/runc/${id}`, `${runc(sandbox)} delete --force ${id}`];
  return `rm -f ${statFileOf(sandbox, id)}
    if [ -d ${folder} ] && ! ${remove}; then
      grep -o '/sys/fs/cgroup/freezer/[^"]*bootkeel-[^"]*' ${folder}/state.json | while read -r cgroup; do
        find "$cgroup" -name freezer.state | while read -r state; do echo THAWED > "$state" || :; done
      done
      ${remove}
    fi`;
}

export function deleteContainer(sandbox: Sandbox, id: string, what: string): Promise<string> {
  return asRoot(`${lockScript(sandbox, id)}\n${deleteScript(sandbox, id)}`, what);
}

export interface Launch {
  readonly id: string;
  readonly spec: JsonObject;
  /** Runs in the mount namespace that the container starts from, and this computer never sees its mounts. */
  readonly mounts?: string;
  /** Runs once the container's namespaces exist and before its program does, with its process id in `$pid`. */
  readonly beforeStart?: string;
}

/** Starts a container afresh, over whatever a killed start or a power cut left. The caller holds descriptor 9. */
export function launchScript(sandbox: Sandbox, { id, spec, mounts = "", beforeStart = "" }: Launch): string {
  const bundle = bundleOf(sandbox, id);
  const create = `${mounts}\nexec ${runc(sandbox)} create --bundle ${bundle} --pid-file ${bundle}/pid ${id}`;
  return `${deleteScript(sandbox, id)}
    mkdir -p ${bundle}/rootfs
    printf %s ${quote(JSON.stringify(spec))} >${bundle}/config.json
    : >${bundle}/log
    setsid -w unshare --mount --propagation slave sh -euc ${quote(create)} >>${bundle}/log 2>&1 9>&- ||
      { cat ${bundle}/log >&2; exit 1; }
    pid=$(cat ${bundle}/pid)
    ${beforeStart}
    ${runc(sandbox)} start ${id}
    cat "/proc/$pid/stat" >${statFileOf(sandbox, id)}`;
}

/** Makes the rest of a script wait for any other on the same subject, such as that of a killed Bootkeel. */
export function lockScript(sandbox: Sandbox, subject: string): string {
  return `mkdir -p ${sandbox.runtime}; exec 9>${sandbox.runtime}/${subject}.lock; flock 9`;
}
