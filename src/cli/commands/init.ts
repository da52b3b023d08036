import { platformTraits } from "../../config/platforms/index.ts";
import { action } from "../command.ts";

const FINAL_CHOICES =
  "Some settings, such as the pods' address range, cannot change later. For production, first read docs/start/checklist.md in Bootkeel's package.";

export const init = action({
  usage: "init",
  summary: "Write a commented cluster file to start from",
  details: "On a terminal it asks a few questions. It never overwrites a file.",
  options: {
    "--platform <type>":
      "sandbox, docker, ssh, metal, qemu, a cloud or tofu (default: sandbox, or docker where only that can run)",
    "--example <name>": "with tofu, a module to start from: openstack, vsphere, ovirt, hetzner or proxmox",
    "--name <name>": "the cluster's name (default: demo)",
  },
  examples: [
    ["bootkeel init", "Answer a few questions and get cluster.yaml"],
    ["bootkeel init --platform ssh --name prod -f prod.yaml --yes", "Ask nothing, and leave addresses to fill in"],
    ["bootkeel init --platform tofu --example hetzner", "Also write an OpenTofu module, in infra/"],
  ],
  async run(session, options) {
    const { writeStarter } = await import("../starter.ts");
    const written = await writeStarter(session, options);
    const flag = written.file === "cluster.yaml" ? "" : ` -f ${written.file}`;
    const { installsOs, sharesKernel } = platformTraits(written.platform);
    const netboots = installsOs === "network boot";
    const addresses = netboots ? "addresses and MAC addresses" : "addresses";
    const first = written.hasPlaceholders ? `Put your machines' ${addresses} in it` : "Look it over";
    const serve = netboots ? ` and start \`bootkeel serve${flag}\`` : "";
    const next = `Wrote ${written.file}. ${first}${serve}, then run: bootkeel apply${flag}`;
    session.result(written, () => (sharesKernel ? next : `${next}\n${FINAL_CHOICES}`));
  },
});
