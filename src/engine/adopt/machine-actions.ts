import { parse } from "yaml";
import { Secret } from "../../base/secret.ts";
import { assignments, quoteAll } from "../../base/shell.ts";
import type { Pod } from "../../kube/types.ts";
import { FIREWALL_UNIT } from "../../render/host/peers.ts";
import type { Component, ComponentName, MachineFile } from "../../render/machine-config.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { record } from "../actions/claim.ts";
import { desiredComponent, type MachineContext, type MachineRun, runOn } from "../actions/context.ts";
import { roll } from "../actions/roll.ts";
import {
  INSTALL_MANIFEST_FUNCTIONS,
  INSTALL_MANIFEST_PATH,
  KUBEADM_COPY,
  MACHINE_HOME,
  ORIGINALS,
} from "../machine/install-manifest.ts";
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
  const script = `${TAKE_TURN}
${INSTALL_MANIFEST_FUNCTIONS}
set -- ${quoteAll([...paths])}
${assignments(PLACES)}${keep}`;
  await runOn(context, script, "keep a copy of kubeadm's files");
  await record(context);
}

/** An ordinary restart, with kubeadm's files as the configuration. So one that fails is put back in its turn. */
export async function giveBack(context: MachineContext, names: readonly ComponentName[]): Promise<void> {
  const components = await Promise.all(names.map((name) => asKubeadmLeftIt(context, name)));
  if (names.includes("kubelet")) {
    // kubeadm's kubeconfig names this link, which a takeover that was cut short may have removed.
    const link = `${PATHS.kubelet}/pki/kubelet-client-current.pem`;
    const script = `[ -e ${link} ] || [ ! -L ${KUBEADM_COPY}/files${link} ] || cp -a --remove-destination ${KUBEADM_COPY}/files${link} ${link}`;
    await runOn(context, script, "put the kubelet's certificate back");
  }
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

export async function forgetKubeadm(context: MachineContext): Promise<void> {
  await runOn(context, `rm -rf --one-file-system ${KUBEADM_COPY}`, "delete its copy of kubeadm's files");
}
