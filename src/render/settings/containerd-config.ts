import { stringify } from "smol-toml";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { mergeJson } from "../../base/merge.ts";
import { Secret } from "../../base/secret.ts";
import { inputError, pathText } from "../../config/problem.ts";
import { CRI_SECTIONS, misplacedSections } from "../../config/settings/containerd-sections.ts";
import { valueAt } from "../../config/settings/leaves.ts";
import { compareVersions } from "../../release/table.ts";
import { file } from "../components/component.ts";
import { mirrorLogins, REGISTRY_CONFIG } from "../components/registries.ts";
import type { Context } from "../context.ts";
import type { MachineFile } from "../machine-config.ts";
import { PATHS } from "../paths.ts";
import { confinesPods } from "../selinux/pods.ts";
import { SELINUX_DROP_IN } from "../selinux/runtime.ts";

const DROP_INS = "/etc/containerd/conf.d/*.toml";
const OPT_PLUGIN = "io.containerd.internal.v1.opt";
const RUNC = { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } };

/** Version 4 moved these into plugins. containerd moves them by itself only from an older file. */
const SERVER_SETTINGS = [["grpc"], ["ttrpc"], ["metrics"], ["debug", "address"]];

/** config.toml, with the user's settings merged in, and its drop-in for SELinux. */
export function containerdConfigs(context: Context, user: JsonObject = {}): MachineFile[] {
  const isSplit = context.release.capabilities.containerdConfigVersion > 2;
  // Only containerd 2 takes a mirror's header on to its token service. Before that the login must be here too.
  const logins = isSplit ? [] : [...mirrorLogins(context)];
  const configs = Object.fromEntries(
    logins.map(([host, login]) => [host, { auth: { auth: login.replace("Basic ", "") } }]),
  );
  const config = merged(context, { config_path: REGISTRY_CONFIG, ...(logins.length > 0 && { configs }) }, user);
  const toml = (path: string, content: JsonObject): MachineFile =>
    file(path, logins.length > 0 ? Secret.of(stringify(content)) : stringify(content));
  if (!confinesPods(context)) return [toml(PATHS.containerdConfig, config)];

  // Before containerd 2, a drop-in's section takes the place of the whole section.
  const name = isSplit ? CRI_SECTIONS.runtime : CRI_SECTIONS.one;
  const section = { enable_selinux: true, ...(valueAt(config, ["plugins", name]) as JsonObject) };
  return [
    toml(PATHS.containerdConfig, { ...config, imports: [SELINUX_DROP_IN.pattern, config.imports ?? []].flat() }),
    toml(SELINUX_DROP_IN.path, {
      version: config.version,
      // It sends every program that containerd starts to its folder for libraries, which iptables may not enter.
      disabled_plugins: [OPT_PLUGIN],
      plugins: { [name]: section },
    }),
  ];
}

function merged({ cluster, release, sharesKernel }: Context, registry: JsonObject, user: JsonObject): JsonObject {
  const isSplit = release.capabilities.containerdConfigVersion > 2;
  const since = (first: string): boolean => compareVersions(release.programs.containerd.version, first) >= 0;
  // With `auto` or a bundle, only the release tells which containerd it is.
  for (const { code, path, message, fix } of misplacedSections(["containerd", "config"], user, isSplit ? 2 : 1)) {
    throw inputError(code, "containerd.config", `${pathText(path)} ${message}`, fix);
  }
  const pause = release.images.pause.reference;
  const plugins =
    cluster.network.provider === "builtin" ? `${release.programs.cni.directory}/bin` : PATHS.sharedCniPlugins;
  const usersRuntime = valueAt(user, ["plugins", isSplit ? CRI_SECTIONS.runtime : CRI_SECTIONS.one]);
  // containerd refuses a file that has both spellings.
  const usesList = since("2.1") && valueAt(usersRuntime, ["cni", "bin_dir"]) === undefined;
  const runtime = {
    restrict_oom_score_adj: sharesKernel,
    containerd: { runtimes: runcRuntimes(valueAt(usersRuntime, ["containerd", "runtimes"])) },
    cni: { ...(usesList ? { bin_dirs: [plugins] } : { bin_dir: plugins }), conf_dir: "/etc/cni/net.d" },
  };
  // A drop-in may not have a later version than this file, and tools write the latest that containerd knows.
  const isLatest = since("2.3") && !SERVER_SETTINGS.some((keys) => valueAt(user, keys) !== undefined);
  const own = {
    version: isLatest ? 4 : release.capabilities.containerdConfigVersion,
    imports: [DROP_INS],
    plugins: {
      // Its default, /opt/containerd, would be one more folder to account for.
      [OPT_PLUGIN]: { path: "/var/lib/containerd/opt" },
      ...(isSplit
        ? { [CRI_SECTIONS.images]: { pinned_images: { sandbox: pause }, registry }, [CRI_SECTIONS.runtime]: runtime }
        : { [CRI_SECTIONS.one]: { sandbox_image: pause, registry, ...runtime } }),
    },
  };
  return { ...mergeJson(own, user), imports: [...new Set([DROP_INS, ...[user.imports ?? []].flat()])] };
}

/** Each runtime on runc's shim, a GPU's for one, must use systemd's cgroups as the kubelet does. */
function runcRuntimes(users: JsonObject[string]): JsonObject {
  const alike = Object.entries(isJsonObject(users) ? users : {}).filter(
    ([, runtime]) => valueAt(runtime, ["runtime_type"]) === RUNC.runtime_type,
  );
  return Object.fromEntries(["runc", ...alike.map(([name]) => name)].map((name) => [name, RUNC]));
}
