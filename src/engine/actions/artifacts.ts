import { posix } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { quote } from "../../base/shell.ts";
import { runChecked } from "../../host/checked.ts";
import type { LoadedImage } from "../../release/addons/source.ts";
import type { Arch, ImageName, ProgramName } from "../../release/release.ts";
import { MACHINE_HOME } from "../machine/install-manifest.ts";
import { FIND_CTR, LIST_OUR_IMAGES, PROGRAMS_HOME, pinImage } from "../machine/scripts.ts";
import { factsOf } from "../observed.ts";
import { deliver, staging, verified } from "../transfer/delivery.ts";
import type { MachineContext, MachineRun } from "./context.ts";

/** Linked into one folder, for people who log in. */
export const TOOLS: Partial<Record<ProgramName, readonly string[]>> = {
  kubectl: ["kubectl"],
  containerd: ["ctr"],
  "etcd-tools": ["etcdctl", "etcdutl"],
};

/** A program's folder gets its name only once it is whole and its checksum has matched. */
export function installPrograms(context: MachineContext<MachineRun>, names: readonly ProgramName[]): Promise<void> {
  return deliver(context, names, async (name) => {
    const { directory } = context.desired.release.programs[name];
    const links = (TOOLS[name] ?? []).map(
      (tool) => `ln -sfn ${quote(`${directory}/bin/${tool}`)} ${PROGRAMS_HOME}/bin/`,
    );
    const blob = await context.artifacts.program(name, archOf(context), context.task);
    // shellcheck disable=SC2174 # Their parents are there.
    const script = `mkdir -p -m 755 "$stage/tree" ${PROGRAMS_HOME}/bin
${verified(blob, 'tar -xf - --no-same-owner -C "$stage/tree"')}
find "$stage/tree" -type f -exec sync {} +
${links.join("\n")}
[ -d ${quote(directory)} ] || mv -T "$stage/tree" ${quote(directory)}`;
    const what = `install ${name}`;
    return { blob, staging: staging(posix.dirname(directory), name), script, what, isNode: name === "node" };
  });
}

export function importImages(context: MachineContext<MachineRun>, names: readonly ImageName[]): Promise<void> {
  const images = names.map(
    (name): NamedImage => ({
      name,
      identity: name,
      storeNames: [context.desired.release.images[name].storeName],
      archive: (arch, task) => context.artifacts.image(name, arch, task),
    }),
  );
  return importArchives(context, images);
}

/** `name` is a plain word that no other image of the step has. */
type NamedImage = LoadedImage & { readonly name: string };

async function importArchives(context: MachineContext, images: readonly NamedImage[]): Promise<void> {
  const { host, task } = context;
  const list = `${FIND_CTR}; ${LIST_OUR_IMAGES}`;
  const present = (await runChecked(host, list, "list its images", { signal: task.signal })).split("\n");
  const missing = images.filter(({ storeNames }) => !storeNames.every((each) => present.includes(each)));
  await deliver(context, missing, async ({ name, identity, storeNames, archive }) => {
    const [storeName] = storeNames;
    const blob = await archive(archOf(context), task);
    const script = `${FIND_CTR}
${verified(blob, '"$ctr" -n k8s.io images import - > /dev/null', `"$ctr" -n k8s.io images rm ${quote(storeName)} > /dev/null 2>&1`)}
${pinImage(storeNames)}`;
    return { blob, staging: staging(MACHINE_HOME, name), script, what: `import the image ${identity}` };
  });
}

function archOf({ observed, machine, host }: MachineContext): Arch {
  const arch = factsOf(observed, machine.name)?.arch;
  if (arch) return arch;
  throw new BootkeelError("machine.architecture", "its processor is neither amd64 nor arm64", {
    where: host.label,
    fix: "Use another machine.",
  });
}

export function importAddonImages(context: MachineContext, identities: readonly string[]): Promise<void> {
  const desired = context.desired.addons?.images.filter(({ identity }) => identities.includes(identity)) ?? [];
  return importArchives(
    context,
    desired.map((image, index) => ({ ...image, name: `addon-${index}` })),
  );
}
