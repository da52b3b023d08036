import type { JsonObject } from "../base/json.ts";
import type { MachineConfig, MachineFile } from "../render/machine-config.ts";
import { PATHS } from "../render/paths.ts";

/** The same files and units that a connection to the machine would deliver, for Ignition to write at first boot. */
export function ignitionConfig(config: MachineConfig, options: { readonly includeSecrets: boolean }): JsonObject {
  const unitNames = new Map<string, string>(
    config.components.flatMap(({ runtime }) =>
      runtime.kind === "unit" ? [[`${PATHS.units}/${runtime.unit}`, runtime.unit] as const] : [],
    ),
  );
  // Components share files, and Ignition refuses a path that is listed twice.
  const byPath = new Map(config.components.flatMap(({ files }) => files.map((file) => [file.path, file] as const)));
  const files = [...byPath.values()].filter(({ content }) => options.includeSecrets || typeof content === "string");
  return {
    ignition: { version: "3.3.0" },
    storage: { files: files.filter(({ path }) => !unitNames.has(path)).map(storedFile) },
    systemd: {
      units: files
        .filter(({ path }) => unitNames.has(path))
        .map((file) => ({ name: unitNames.get(file.path), enabled: true, contents: textOf(file) })),
    },
  };
}

function storedFile(file: MachineFile): JsonObject {
  const source = `data:;base64,${Buffer.from(textOf(file)).toString("base64")}`;
  return { path: file.path, mode: file.mode, overwrite: true, contents: { source } };
}

function textOf({ content }: MachineFile): string {
  return typeof content === "string" ? content : content.reveal();
}
