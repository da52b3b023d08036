import { quietTask } from "../../src/base/events.ts";
import { quote } from "../../src/base/shell.ts";
import { loadCluster } from "../../src/config/load.ts";
import type { Role } from "../../src/config/scalars.ts";
import { readUserValues } from "../../src/config/values.ts";
import { openReleases } from "../../src/release/open.ts";
import { renderMachines } from "../../src/render/index.ts";
import type { Project } from "./project.ts";
import { renderInput } from "./render.ts";
import { imageTemplate, programTemplate } from "./warm.ts";

/**
 * A script that links a role's programs and images into `opt/bootkeel` and `containerd` under a new folder, and pins
 * them in the project's lock file. Uploading them to an emulated machine takes longer than all the rest.
 */
export async function warmTreeScript(project: Project, role: Role, folder: string): Promise<string> {
  const loaded = await loadCluster([project.file]);
  const releases = await openReleases({ loaded, values: readUserValues(loaded), locked: false });
  const release = await releases.resolve(undefined, quietTask);
  await releases.save();
  const artifacts = releases.artifacts(release);
  const needs = renderMachines(await renderInput()).flatMap((each) =>
    each.machine.role === role ? each.components : [],
  );
  const images = await imageTemplate(release, artifacts, [...new Set(needs.flatMap((each) => each.images))]);
  const script = [`mkdir ${folder}; cp -al ${quote(images)} ${folder}/containerd`];
  for (const name of new Set(needs.flatMap((each) => each.programs))) {
    const from = await programTemplate(await artifacts.program(name, "amd64", quietTask));
    const to = `${folder}${release.programs[name].directory}`;
    script.push(`mkdir -p ${quote(to)}; cp -alT ${quote(from)} ${quote(to)}`);
  }
  return script.join("\n");
}
