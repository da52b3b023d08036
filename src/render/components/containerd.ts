import type { Machine } from "../../config/machine.ts";
import { type Context, podMtu } from "../context.ts";
import { trustedCaFiles } from "../host/index.ts";
import type { Component, MachineFile } from "../machine-config.ts";
import { PATHS, POD_BRIDGE, UNITS } from "../paths.ts";
import { confinesPods } from "../selinux/pods.ts";
import { CONFINE, CONFINE_PATH } from "../selinux/runtime.ts";
import { containerdConfigs } from "../settings/containerd-config.ts";
import { file, passive, revisionOf, toJson } from "./component.ts";
import { proxyFile, registryFiles } from "./registries.ts";
import { commandLine, unitComponent } from "./unit.ts";

const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

export function containerd(context: Context, machine: Machine): Component {
  const { release, sharesKernel } = context;
  const settings = machine.settings.containerd;
  const network = context.cluster.network.provider === "builtin" ? [cniConfig(context, machine)] : [];
  const needs = { programs: ["containerd", "cni"], images: ["pause"] } as const;
  if (settings?.use === "existing") {
    const revision = revisionOf("containerd", network, "existing");
    return { name: "containerd", files: network, runtime: { kind: "files" }, revision, ...needs };
  }
  const bin = `${release.programs.containerd.directory}/bin`;
  const proxy = proxyFile(context, machine);
  const confines = confinesPods(context);
  return unitComponent({
    name: "containerd",
    unit: {
      Description: "containerd container runtime",
      Wants: UNITS.host,
      After: `network.target local-fs.target ${UNITS.host}`,
    },
    service: {
      Type: "notify",
      Environment: `PATH=${bin}:${SYSTEM_PATH}`,
      EnvironmentFile: proxy?.path,
      ExecStartPre: confines ? commandLine(["/bin/sh", CONFINE_PATH, `${bin}/containerd`]) : undefined,
      ExecStart: commandLine([`${bin}/containerd`, `--config=${PATHS.containerdConfig}`]),
      Restart: "always",
      RestartSec: 2,
      Delegate: "yes",
      // Containers and their shims outlive a restart.
      KillMode: "process",
      TasksMax: "infinity",
      ...(!sharesKernel && { LimitNOFILE: 1_048_576, LimitNPROC: "infinity", OOMScoreAdjust: -999 }),
    },
    files: [
      ...context.shared(["containerd", settings?.config], () => containerdConfigs(context, settings?.config)),
      ...(confines ? [context.shared(["confine"], () => file(CONFINE_PATH, CONFINE))] : []),
      ...context.shared(["registries"], () => registryFiles(context)),
      // It reads the system's trust store only once.
      ...trustedCaFiles(context, machine),
      ...(proxy ? [proxy] : []),
      ...network,
    ],
    ...needs,
  });
}

/** In place before the kubelet starts, so that the node is Ready as soon as it registers. */
function cniConfig(context: Context, machine: Machine): MachineFile {
  const ranges = (context.podRanges[machine.name] ?? []).map((subnet) => [{ subnet }]);
  const bridge = {
    type: "bridge",
    bridge: POD_BRIDGE,
    isDefaultGateway: true,
    hairpinMode: true,
    ipMasq: false,
    mtu: podMtu(context),
    // Leases under /run end with the pods that a power cut takes.
    ipam: { type: "host-local", ranges, dataDir: "/run/bootkeel/ipam" },
  };
  const plugins = [bridge, { type: "portmap", capabilities: { portMappings: true } }];
  return passive(file(PATHS.cniConfig, toJson({ cniVersion: "1.0.0", name: "bootkeel", plugins })));
}
