import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import { quote } from "../../src/base/shell.ts";
import { TOOLS } from "../../src/engine/actions/artifacts.ts";
import { IMAGE_LABEL, PROGRAMS_HOME } from "../../src/engine/machine/scripts.ts";
import type { Plan } from "../../src/engine/step.ts";
import { diskOf } from "../../src/platforms/sandbox/disk.ts";
import { cachedLayer } from "../../src/platforms/sandbox/layer.ts";
import type { Sandbox } from "../../src/platforms/sandbox/record.ts";
import { asRoot } from "../../src/platforms/sandbox/root.ts";
import type { ArtifactSource, Blob, ImageName, ProgramName, Release } from "../../src/release/release.ts";
import { PlainHosts } from "./plain-hosts.ts";

export const ARCH = process.arch === "arm64" ? "arm64" : "amd64";

/** Hard links where both are on one file system. */
export function linkScript(from: string, to: string): string {
  const paths = `${quote(from)} ${quote(to)}`;
  return `mkdir -p ${quote(dirname(to))}; rm -rf ${quote(to)}; cp -alT ${paths} 2>/dev/null || cp -aT --remove-destination ${paths}`;
}

/** Makes a folder in the cache with `fill`, unless it is there and no test has written through one of its links. */
export async function template(name: string, key: unknown, fill: (draft: string) => Promise<unknown>): Promise<string> {
  const folder = cachedLayer(`template-${name}`, key);
  const [path, stamp] = [quote(folder), quote(`${folder}.made`)];
  const check = `if [ -d ${path} ] && [ -n "$(find ${path} -type f -newer ${stamp} -print -quit)" ]; then rm -rf ${path}; fi`;
  await asRoot(check, "check a template");
  if (existsSync(folder)) return folder;
  const draft = `${folder}.${process.pid}`;
  mkdirSync(draft, { recursive: true });
  await fill(draft);
  await asRoot(`touch ${stamp}; mv -T ${quote(draft)} ${path} || rm -rf ${quote(draft)}`, "keep a template");
  return folder;
}

export function programTemplate(blob: Blob): Promise<string> {
  return template("program", blob.sha256, (draft) =>
    asRoot(`tar -xf ${quote(blob.path)} --no-same-owner -C ${quote(draft)}`, "unpack a program"),
  );
}

/** containerd's folder once it has imported these images, as `apply` labels them. */
export async function imageTemplate(
  release: Release,
  artifacts: ArtifactSource,
  names: readonly ImageName[],
): Promise<string> {
  const containerd = await artifacts.program("containerd", ARCH, quietTask);
  const images = await Promise.all(
    names.toSorted().map(async (name) => ({ name, blob: await artifacts.image(name, ARCH, quietTask) })),
  );
  return template("images", [containerd.sha256, ...images.map(({ blob }) => blob.sha256)], async (draft) => {
    const hosts = await PlainHosts.create(["template"]);
    try {
      const disk = diskOf(hosts.sandbox, "template");
      const inputs = [
        linkScript(await programTemplate(containerd), `${disk}/kubelet/containerd`),
        ...images.map(({ name, blob }) => linkScript(blob.path, `${disk}/kubelet/${name}`)),
      ];
      await asRoot(inputs.join("\n"), "hand a template its images");
      const imports = images.map(
        ({ name }) => `ctr -n k8s.io images import ${name}
          ctr -n k8s.io images label ${quote(release.images[name].storeName)} io.cri-containerd.pinned=pinned ${IMAGE_LABEL}=true`,
      );
      await hosts.sh(
        "template",
        `cd /var/lib/kubelet; PATH=$PWD/containerd/bin:$PATH
        systemd-run --unit containerd --service-type notify "$PWD/containerd/bin/containerd"
        ${imports.join("\n")}
        systemctl stop containerd`,
      );
      await asRoot(linkScript(`${disk}/containerd`, draft), "keep containerd's folder");
    } finally {
      await hosts.destroy();
    }
  });
}

/** Makes a template of containerd's folder a disk's. The databases are written in place, so each host needs its own. */
export function giveImagesScript(images: string, disk: string): string {
  const folder = join(disk, "containerd");
  return `${linkScript(images, folder)}
    find ${quote(folder)} -maxdepth 2 -name '*.db' -exec sh -c 'cp -p "$0" "$0.own"; mv "$0.own" "$0"' {} ';'`;
}

/**
 * Puts what the plan would upload to each new host on the disk that the sandbox is about to give it, so that `apply`
 * finds it there. Uploads are half of an install's time, and most tests are about something else.
 */
export async function seedDisks(
  sandbox: Sandbox,
  plan: Plan,
  release: Release,
  artifacts: ArtifactSource,
): Promise<void> {
  const needs = new Map<string, { programs: ProgramName[]; images: ImageName[] }>();
  for (const { machine, action } of plan.steps) {
    if (!machine || existsSync(diskOf(sandbox, machine))) continue;
    const need = needs.get(machine) ?? { programs: [], images: [] };
    if (action.kind === "installPrograms") need.programs.push(...action.programs);
    if (action.kind === "importImages") need.images.push(...action.images);
    needs.set(machine, need);
  }
  for (const [machine, { programs, images }] of needs) {
    const disk = `${diskOf(sandbox, machine)}.new`;
    const tools = join(disk, "upper", PROGRAMS_HOME, "bin");
    const script = [
      giveImagesScript(await imageTemplate(release, artifacts, images), disk),
      `mkdir -p ${quote(tools)}`,
    ];
    for (const name of programs) {
      const { directory } = release.programs[name];
      const unpacked = await programTemplate(await artifacts.program(name, ARCH, quietTask));
      script.push(linkScript(unpacked, join(disk, "upper", directory)));
      script.push(...(TOOLS[name] ?? []).map((tool) => `ln -sf ${quote(`${directory}/bin/${tool}`)} ${quote(tools)}`));
    }
    await asRoot(script.join("\n"), `seed the disk of ${machine}`);
  }
}
