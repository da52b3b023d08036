import { parse } from "yaml";
import { BootkeelError } from "../../base/errors.ts";
import { Secret } from "../../base/secret.ts";
import { assignments, quoteAll } from "../../base/shell.ts";
import type { Pod } from "../../kube/types.ts";
import { minorOf } from "../../release/table.ts";
import { RESERVATION } from "../../render/components/kubelet.ts";
import { FIREWALL_UNIT } from "../../render/host/peers.ts";
import type { Component, ComponentName, MachineFile } from "../../render/machine-config.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { record } from "../actions/claim.ts";
import { desiredComponent, type MachineContext, type MachineRun, runOn } from "../actions/context.ts";
import { roll } from "../actions/roll.ts";
import { INSTALL_MANIFEST_PATH, KUBEADM_COPY, MACHINE_HOME, ORIGINALS } from "../machine/install-manifest.ts";
import {
  FIND_CTR,
  IMAGE_LABEL,
  KUBEADM_REVISION,
  LIST_OUR_IMAGES,
  PROGRAMS_HOME,
  TAKE_TURN,
} from "../machine/scripts.ts";
import keep from "./keep.sh?raw";
import { KUBEADM_COMPONENTS } from "./kubeadm-machine.ts";
import leave from "./leave.sh?raw";

const PLACES = {
  copy: KUBEADM_COPY,
  kubernetes: PATHS.kubernetes,
  kubelet_folder: PATHS.kubelet,
  unit: `${PATHS.units}/${UNITS.kubelet}`,
};

export async function claimFromKubeadm(context: MachineContext<MachineRun>): Promise<void> {
  const components = context.desired.configs.find(({ machine }) => machine === context.machine)?.components ?? [];
  const replaced = components.filter(({ name }) => KUBEADM_COMPONENTS.includes(name));
  const paths = new Set(replaced.flatMap(({ files }) => files.map(({ path }) => path)));
  await record(context, `set -- ${quoteAll([...paths])}\n${assignments(PLACES)}${keep}`);
}

/** An ordinary restart, with kubeadm's files as the configuration. So one that fails is put back in its turn. */
export async function giveBack(context: MachineContext, names: readonly ComponentName[]): Promise<void> {
  const components = await Promise.all(names.map((name) => asKubeadmLeftIt(context, name)));
  if (names.includes("kubelet")) await prepareKubelet(context);
  const configs = context.desired.configs.map((config) =>
    config.machine === context.machine
      ? { ...config, components: [...components, ...config.components.filter(({ name }) => !names.includes(name))] }
      : config,
  );
  const changes = components.map(({ name, files }) => ({
    name,
    how: "restart" as const,
    paths: files.map(({ path }) => path),
  }));
  await roll({ ...context, desired: { ...context.desired, configs } }, changes);
}

/** The kubelet's package may have been upgraded or removed since the takeover, with no effect until now. */
async function prepareKubelet(context: MachineContext): Promise<void> {
  // kubeadm's kubeconfig names this link, which a takeover that was cut short may have removed.
  const link = `${PATHS.kubelet}/pki/kubelet-client-current.pem`;
  const script = `[ -e ${link} ] || [ ! -L ${KUBEADM_COPY}/files${link} ] || cp -a --remove-destination ${KUBEADM_COPY}/files${link} ${link}
program=$(sed -n 's/^[[:space:]]*ExecStart[[:space:]]*=[[:space:]]*\\([^ ][^ ]*\\).*/\\1/p' ${KUBEADM_COPY}/whole-unit | tail -n 1)
echo "$program"; "$program" --version 2> /dev/null || :`;
  const [program, answer = ""] = (await runOn(context, script, "look at kubeadm's kubelet")).split("\n");
  const version = /\d+\.\d+\.\d+/.exec(answer)?.[0];
  const { kubernetes } = context.desired.release;
  if (version && minorOf(version) === minorOf(kubernetes)) return;
  throw new BootkeelError("adopt.no-way-back", `${program} ${version ? `is now ${version}` : "does not run"}`, {
    where: context.host.label,
    fix: `Install the kubelet package of Kubernetes ${kubernetes} there, and run the command again.`,
  });
}

async function asKubeadmLeftIt(context: MachineContext, name: ComponentName): Promise<Component> {
  const own = desiredComponent(context, name);
  const script = `for path in ${quoteAll(own.files.map(({ path }) => path))}; do
  kept=${KUBEADM_COPY}/files$path
  if [ -f "$kept" ]; then printf '%s ' "$(stat -c %a "$kept")"; base64 -w 0 "$kept"; fi; echo
done`;
  const lines = (await runOn(context, script, "read its copy of kubeadm's files")).split("\n");
  const files = own.files.flatMap(({ path }, index): MachineFile[] => {
    const [mode, text = ""] = lines[index]?.split(" ") ?? [];
    return mode
      ? [{ path, mode: Number.parseInt(mode, 8), content: Secret.of(Buffer.from(text, "base64").toString()) }]
      : [];
  });
  const runtime = own.runtime.kind === "staticPod" ? { ...own.runtime, command: commandIn(files.at(-1)) } : own.runtime;
  return { ...own, files, runtime, revision: KUBEADM_REVISION };
}

function commandIn(manifest: MachineFile | undefined): string[] {
  const pod: Partial<Pod> | null = manifest?.content instanceof Secret ? parse(manifest.content.reveal()) : null;
  const [{ command = [], args = [] } = {}] = pod?.spec?.containers ?? [];
  return [...command, ...args];
}

export async function leaveToKubeadm(context: MachineContext): Promise<void> {
  const names = {
    ...PLACES,
    ledger: INSTALL_MANIFEST_PATH,
    home: MACHINE_HOME,
    originals: ORIGINALS,
    reservation: RESERVATION,
    prepare_host: PATHS.prepareHost,
    own_units: [UNITS.agent, FIREWALL_UNIT, UNITS.host].join(" "),
    own_trees: `${PROGRAMS_HOME} /etc/bootkeel`,
  };
  // The images are only handed to the kubelet's own collection, since kubeadm's pods may run from the same ones.
  const script = `${TAKE_TURN}; ${FIND_CTR}
${LIST_OUR_IMAGES} | while read -r image; do
  "$ctr" -n k8s.io images label "$image" io.cri-containerd.pinned= ${IMAGE_LABEL}= > /dev/null
done
${assignments(names)}${leave}`;
  await runOn(context, script, "remove Bootkeel from it");
}

/** Bootkeel keeps no key on a machine that nothing there uses. The CA of an external etcd is not its own to delete. */
export async function forgetKubeadm(context: MachineContext): Promise<void> {
  const { cluster, configs } = context.desired;
  const own = configs.find(({ machine }) => machine === context.machine)?.components.flatMap(({ files }) => files);
  const keys = [
    `${PATHS.kubernetes}/super-admin.conf`,
    `${PATHS.pki}/front-proxy-ca.key`,
    ...(cluster.etcd.external ? [] : [`${PATHS.etcdPki}/ca.key`]),
  ].filter((path) => !own?.some((file) => file.path === path));
  const script = `rm -f ${quoteAll(keys)}; rm -rf --one-file-system ${KUBEADM_COPY}`;
  await runOn(context, script, "delete its copy of kubeadm's files");
}
