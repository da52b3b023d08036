import type { Group } from "../command.ts";
import { action } from "../command.ts";

const load = action({
  usage: "load <image...>",
  summary: "Put local images on the machines, with no registry",
  details: "Each is an archive from `docker save`, or the name of an image that your docker has.",
  options: { "--machine <name>...": "only this machine" },
  examples: [
    ["bootkeel image load shop:dev", "Put an image that you built on every machine"],
    ["bootkeel image load shop.tar --machine w1", "Put an archive's images on one machine"],
  ],
  async run(session, { machine: machines }, sources) {
    const [loaded, { loadImages }] = await Promise.all([session.load(), import("../../operations/image/load.ts")]);
    const result = await loadImages(loaded, sources, { ...session.common, machines });
    if (result.images.some((name) => name.endsWith(":latest"))) {
      const message = "Pods pull a :latest image regardless, unless their imagePullPolicy is IfNotPresent or Never.";
      session.task.emit({ type: "notice", message });
    }
    session.result(result, () => `Loaded ${result.images.join(", ")} on ${result.machines.join(", ")}.`);
  },
});

export const image: Group = { usage: "image", summary: "Put local images on the machines", commands: [load] };
