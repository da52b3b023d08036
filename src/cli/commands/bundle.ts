import { BadInput } from "../../base/errors.ts";
import { inMiB } from "../../etcd/space.ts";
import type { BundleSummary } from "../../operations/bundle.ts";
import { action } from "../command.ts";
import { counted, harmless, table } from "../display/style.ts";

export const bundle = action({
  usage: "bundle [archive]",
  summary: "Write, list or push one archive of everything that the cluster needs",
  details: "The archive defaults to the file's kubernetes.source if that is a path, and otherwise to NAME.bundle.tar.",
  options: {
    "--out <archive>": "the same as the argument",
    "--arch <arch>...": "amd64 (the default) or arm64",
    "--kubernetes <version>...": "a further version to hold, such as one that an upgrade passes through",
    "--source <source>": "upstream or packages, in place of the file's source",
    "--list": "show what an existing archive holds",
    "--push <registry>": "copy an existing archive's images to host[:port][/project], or to a mirror's URL",
  },
  examples: [
    ["bootkeel bundle --arch amd64 --arch arm64", "Write a bundle for a mixed cluster"],
    ["bootkeel bundle --list prod.bundle.tar", "See what it holds"],
    ["bootkeel bundle --push registry.example.test/k8s", "Copy its images to a registry"],
  ],
  async run(session, { out, arch, kubernetes, source, list, push }, [archive = out]) {
    const { createBundle, defaultBundlePath, listBundle, pushBundle } = await import("../../operations/bundle.ts");
    if ([list, push, arch ?? kubernetes ?? source].filter(Boolean).length > 1) {
      throw new BadInput("usage.bad-option", "bundle writes, lists or pushes, one at a time", {
        fix: "Write the bundle first, then run again with only --list or --push.",
      });
    }
    if (list) {
      const summary = await listBundle(archive ?? defaultBundlePath(await session.load()));
      const rows = summary.parts.map(({ kind, arch, size, identity }) => [kind, arch, inMiB(size), harmless(identity)]);
      return session.result(
        summary,
        () => `${table([["KIND", "ARCH", "SIZE", "NAME"], ...rows])}\n${headline(summary)}`,
      );
    }
    const loaded = await session.load();
    if (push) {
      const pushed = await pushBundle(
        loaded,
        { path: archive ?? defaultBundlePath(loaded), registry: push },
        session.task,
      );
      const renamed = pushed.filter(({ keptDigest }) => !keptDigest).length;
      if (renamed > 0) {
        const message = `${counted(renamed, "image")} got a new digest, as the registry holds only the bundle's architectures. A cluster that installs from it needs \`bootkeel lock --update\`.`;
        session.task.emit({ type: "warning", message });
      }
      return session.result(pushed, () => pushed.map(({ pushedAs, digest }) => `${pushedAs}@${digest}`).join("\n"));
    }
    const options = { out: archive, architectures: arch, kubernetes, source, locked: session.common.locked };
    const summary = await createBundle(loaded, options, session.task);
    session.result(summary, () => `${headline(summary)}\nTo install from it, set kubernetes.source to its path.`);
  },
});

function headline({ path, kubernetes, origin, parts }: BundleSummary): string {
  const architectures = [...new Set(parts.map(({ arch }) => arch))].join(" and ");
  const size = inMiB(parts.reduce((sum, part) => sum + part.size, 0));
  return `${path} holds Kubernetes ${kubernetes.join(", ")} from ${origin} for ${architectures}: ${size}.`;
}
