import { BootkeelError } from "../../base/errors.ts";
import { quote } from "../../base/shell.ts";
import { runChecked } from "../../host/checked.ts";
import { ANSWER_MS } from "../../host/deadline.ts";
import type { Host } from "../../host/host.ts";
import type { Arch } from "../../release/release.ts";
import { ARTIFACT_CACHE } from "../../render/join/artifact-cache.ts";
import { REVISION_VARIABLE } from "../../render/machine-config.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { KUBEADM_SECTION, parseKubeadmFacts } from "../adopt/kubeadm-machine.ts";
import { damageIn, ETCD_LAST_WORDS } from "../etcd/damage.ts";
import { ASK_RUNTIME } from "../health/runtime.ts";
import { LOCK_PATH, parseLockRecord } from "../lock/record.ts";
import {
  checkInstallManifestVersion,
  openEtcdBootstrap,
  openMachineRecord,
  RECORD_FORMAT,
} from "../machine/formats.ts";
import { HOOK_PENDING_PATH, INSTALL_MANIFEST_PATH, RECORD_PATH, STATE_COPY_PATH } from "../machine/install-manifest.ts";
import { FIND_CTR, IMAGE_LABEL, MARKED_FUNCTION, PROGRAMS_HOME } from "../machine/scripts.ts";
import type { MachineFacts, ObservedFile } from "../observed.ts";
import { openUpdateRecord, summaryOf, UPDATE_PATH } from "../operator/updates.ts";

const ARCHITECTURES: Readonly<Record<string, Arch>> = { x86_64: "amd64", aarch64: "arm64" };

/** Everything that the planner needs to know of a machine, in one round trip. It changes nothing. */
export async function gatherFacts(host: Host, etcdDataDir: string, signal: AbortSignal): Promise<MachineFacts> {
  const options = { signal, timeoutMs: ANSWER_MS };
  return parseFacts(await runChecked(host, factsScript(etcdDataDir), "read its state", options), host.label);
}

function factsScript(etcdDataDir: string): string {
  return `${MARKED_FUNCTION}
show() { [ ! -f "$1" ] || while IFS= read -r line || [ -n "$line" ]; do printf '%s\\n' "$line"; done < "$1"; }
echo '@arch'; uname -m
echo '@now'; date +%s
echo '@lock'; show ${LOCK_PATH}
if [ -e ${RECORD_PATH} ]; then echo '@record'; show ${RECORD_PATH}
else echo '@unclaimed'; systemctl show -p ActiveState -p Environment ${UNITS.kubelet} 2> /dev/null; fi
echo '@flags'
[ -w /proc/sys/fs/inotify/max_user_watches ] || echo shared-kernel
for log in ${quote(etcdDataDir)}/member/wal/*.wal; do [ ! -e "$log" ] || { echo etcd-data; break; }; done
[ ! -e ${HOOK_PENDING_PATH} ] || echo hook-pending
${KUBEADM_SECTION}
echo '@programs'
for bin in ${PROGRAMS_HOME}/*/*/bin; do [ ! -d "$bin" ] || echo "\${bin%/bin}"; done
[ -f ${INSTALL_MANIFEST_PATH} ] || exit 0
echo '@stock'; for link in ${ARTIFACT_CACHE}/*-*; do [ ! -e "$link" ] || echo "\${link##*/}"; done
echo '@crash'; ${ETCD_LAST_WORDS}
echo '@bootstrap'; show ${PATHS.etcdBootstrap}
[ ! -f ${UPDATE_PATH} ] || { echo '@update'; cat ${UPDATE_PATH}; echo; }
echo '@ledger'
set --
while read -r kind path; do
  case $kind in
    version|secret) printf '%s %s\\n' "$kind" "$path";;
    file) [ ! -f "$path" ] || set -- "$@" "$path";;
  esac
done < ${INSTALL_MANIFEST_PATH}
if [ $# -gt 0 ]; then echo '@modes'; stat -c '%a %n' "$@"; fi
[ ! -f ${STATE_COPY_PATH} ] || set -- "$@" ${STATE_COPY_PATH}
if [ $# -gt 0 ]; then echo '@digests'; sha256sum -z "$@" | tr '\\0' '\\n'; fi
echo '@enabled'
for link in ${PATHS.units}/*.wants/*; do echo "\${link##*/}"; done
echo '@units'; systemctl show -p ActiveState -p MainPID -p Environment ${Object.values(UNITS).join(" ")}
echo '@processes'; marked '.*'
echo '@images'; ${FIND_CTR}
# Both at once, so that a runtime that hangs is waited for only once.
{ problem=$(
  { ${ASK_RUNTIME}; } &
  [ ! -S ${PATHS.containerdSocket} ] || timeout 8 "$ctr" --connect-timeout 2s -n k8s.io images ls -q 'labels."${IMAGE_LABEL}"==true' >&3 2> /dev/null
  wait
); } 3>&1
echo '@runtime'; echo "$problem"
exit 0`;
}

export function parseFacts(output: string, label: string): MachineFacts {
  const sections = new Map<string, string>();
  for (const section of `\n${output}`.split(/\n@(?=\w+(?:\n|$))/).slice(1)) {
    const [name = ""] = section.split("\n", 1);
    sections.set(name, section.slice(name.length).trim());
  }
  const text = (name: string): string => sections.get(name) ?? "";
  const lines = (name: string): string[] => text(name).split("\n").filter(Boolean);

  checkInstallManifestVersion(lines("ledger"), label);
  // Ignition can enable the kubelet before any program is there, and writes no record.
  if (lines("programs").length > 0) refuseLostRecord(text("unclaimed"), label);
  const record = sections.has("record") ? openMachineRecord(text("record"), label) : undefined;
  const update = sections.has("update") ? openUpdateRecord(text("update"), label) : undefined;
  const digests = new Map(lines("digests").map((line) => [line.slice(66), line.slice(0, 64)]));
  const files = parseFiles(lines("modes"), digests, new Set(lines("ledger")));
  return {
    arch: ARCHITECTURES[text("arch")],
    record,
    lock: parseLockRecord(text("lock"), Number(text("now"))),
    files,
    running: parseRunning(text("units"), lines("processes")),
    ...(text("runtime") && { runtimeProblem: text("runtime") }),
    disabledUnits: Object.values(UNITS).filter(
      (unit) => `${PATHS.units}/${unit}` in files && !lines("enabled").includes(unit),
    ),
    programs: lines("programs"),
    images: lines("images").filter((name) => !name.startsWith("sha256:")),
    ...(text("stock") && { stock: lines("stock") }),
    etcdBootstrap: text("bootstrap") ? openEtcdBootstrap(text("bootstrap"), label) : undefined,
    sharesKernel: lines("flags").includes("shared-kernel"),
    hasEtcdData: lines("flags").includes("etcd-data"),
    ...(damageIn(lines("crash")) && { etcdDamage: damageIn(lines("crash")) }),
    stateCopyDigest: digests.get(STATE_COPY_PATH),
    ...(update && { update: summaryOf(update) }),
    ...(sections.has("kubeadm") && { kubeadm: parseKubeadmFacts(text("kubeadm")) }),
    hookPending: lines("flags").includes("hook-pending"),
  };
}

function parseFiles(
  modes: readonly string[],
  digests: ReadonlyMap<string, string>,
  ledger: ReadonlySet<string>,
): Record<string, ObservedFile> {
  return Object.fromEntries(
    modes.map((line) => {
      const path = line.slice(line.indexOf(" ") + 1);
      const mode = Number.parseInt(line, 8);
      return [path, { sha256: digests.get(path) ?? "", mode, secret: ledger.has(`secret ${path}`) }];
    }),
  );
}

/** A unit goes by its main process alone, since containerd's shims keep the revision that they were started under. */
function parseRunning(units: string, processes: readonly string[]): Record<string, string> {
  const byPid = new Map(processes.map((line) => line.split(" ") as [string, string]));
  const markers = [...byPid.values()].filter((marker) => !Object.hasOwn(UNITS, marker.split(":")[0] ?? ""));
  for (const unit of units.split("\n\n").filter((block) => /^ActiveState=active$/m.test(block))) {
    const pid = /^MainPID=(\d+)$/m.exec(unit)?.[1] ?? "0";
    const marker = pid === "0" ? new RegExp(`${REVISION_VARIABLE}=([\\w:-]+)`).exec(unit)?.[1] : byPid.get(pid);
    if (marker) markers.push(marker);
  }
  return Object.fromEntries(markers.map((marker) => marker.split(":")));
}

/** The record is written before anything starts and removed after the kubelet stops, so no kill leaves this. */
function refuseLostRecord(kubeletUnit: string, where: string): void {
  if (!/^ActiveState=activ/m.test(kubeletUnit) || !kubeletUnit.includes(`${REVISION_VARIABLE}=kubelet:`)) return;
  const message = `${RECORD_PATH} is missing, although the machine runs Bootkeel's kubelet`;
  throw new BootkeelError("machine.damaged-record", message, { where, fix: RECORD_FORMAT.fix });
}
