import { stringify } from "smol-toml";
import type { JsonObject } from "../base/json.ts";
import { mergeJson } from "../base/merge.ts";
import type { Machine } from "../config/machine.ts";
import { file, passive, revisionOf, toJson } from "./component.ts";
import { type Context, podMtu } from "./context.ts";
import { trustedCaFiles } from "./host.ts";
import type { Component, MachineFile } from "./machine-config.ts";
import { PATHS, POD_BRIDGE, UNITS } from "./paths.ts";
import { proxyFile, REGISTRY_CONFIG, registryFiles } from "./registries.ts";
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
  return unitComponent({
    name: "containerd",
    unit: {
      Description: "containerd container runtime",
      Wants: UNITS.host,
      After: `network.target local-fs.target ${UNITS.host}`,
      StartLimitIntervalSec: 0,
    },
    service: {
      Type: "notify",
      Environment: `PATH=${bin}:${SYSTEM_PATH}`,
      EnvironmentFile: proxy?.path,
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
      context.shared(["containerd", settings?.config], () =>
        file(PATHS.containerdConfig, stringify(mergeJson(config(context), settings?.config ?? {}))),
      ),
      ...context.shared(["registries"], () => registryFiles(context)),
      // It reads the system's trust store only once.
      ...trustedCaFiles(context, machine),
      ...(proxy ? [proxy] : []),
      ...network,
    ],
    ...needs,
  });
}

function config({ cluster, release, sharesKernel }: Context): JsonObject {
  const version = release.capabilities.containerdConfigVersion;
  const pause = release.images.pause.reference;
  const plugins =
    cluster.network.provider === "builtin" ? `${release.programs.cni.directory}/bin` : PATHS.sharedCniPlugins;
  const registry = { config_path: REGISTRY_CONFIG };
  const runtime = {
    restrict_oom_score_adj: sharesKernel,
    containerd: { runtimes: { runc: { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } } } },
    cni: { bin_dir: plugins, conf_dir: "/etc/cni/net.d" },
  };
  return {
    version,
    imports: ["/etc/containerd/conf.d/*.toml"],
    plugins: {
      // Its default, /opt/containerd, would be one more folder to account for.
      "io.containerd.internal.v1.opt": { path: "/var/lib/containerd/opt" },
      ...(version === 2
        ? { "io.containerd.grpc.v1.cri": { sandbox_image: pause, registry, ...runtime } }
        : {
            "io.containerd.cri.v1.images": { pinned_images: { sandbox: pause }, registry },
            "io.containerd.cri.v1.runtime": runtime,
          }),
    },
  };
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
