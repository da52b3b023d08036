import { Secret } from "../../base/secret.ts";
import type { Machine } from "../../config/machine.ts";
import { file, passive, toJson } from "../components/component.ts";
import { proxyFile } from "../components/registries.ts";
import { nodeCommand, type Section, section, unitComponent } from "../components/unit.ts";
import type { Context } from "../context.ts";
import { trustedCaFiles } from "../host/index.ts";
import type { Component, MachineFile } from "../machine-config.ts";
import { PATHS, UNITS } from "../paths.ts";
import { NODE_UNIT, OPERATOR_PATHS } from "./names.ts";
import { savedInputOf } from "./saved-input.ts";

/**
 * The release operator, on a controller. It reads the saved input anew when that changes, which so restarts nothing.
 */
export function operatorComponent(context: Context, machine: Machine): Component {
  const { service, files } = program(context, machine, "operate");
  const savedInput = context.shared(["brief"], () =>
    // The cluster file may hold secrets as plain text.
    passive(file(OPERATOR_PATHS.savedInput, Secret.of(JSON.stringify(savedInputOf(context))))),
  );
  return unitComponent({
    name: "operator",
    unit: { Description: "Bootkeel release operator", After: UNITS.agent },
    service: {
      ...service,
      Restart: "always",
      RestartSec: 2,
      // It changes machines only through their node controllers.
      CapabilityBoundingSet: "",
      NoNewPrivileges: "yes",
      ProtectSystem: "strict",
      StateDirectory: OPERATOR_PATHS.backups.replace("/var/lib/", ""),
      StateDirectoryMode: "0700",
      ProtectHome: "yes",
      PrivateTmp: "yes",
    },
    files: [...files, savedInput],
    programs: ["node"],
  });
}

/** What the agent needs beside itself to be a node controller. Each order starts the unit anew. */
export function nodeControllerFiles(context: Context, machine: Machine): MachineFile[] {
  if (!context.operator) return [];
  const { service, files } = program(context, machine, "obey");
  const unit = [
    section("Unit", { Description: "Bootkeel node controller", StartLimitIntervalSec: 0 }),
    section("Service", service),
  ];
  const { hooks } = machine.settings;
  return [
    ...files,
    ...(hooks ? [passive(file(OPERATOR_PATHS.hooks, Secret.of(toJson({ version: 1, hooks }))))] : []),
    passive(file(`${PATHS.units}/${NODE_UNIT}`, unit.join("\n"))),
  ];
}

/** Both reach the channel as the machine's other downloads do. */
function program(context: Context, machine: Machine, mode: string): { service: Section; files: MachineFile[] } {
  const proxy = proxyFile(context, machine);
  const trusted = trustedCaFiles(context, machine);
  const code = context.shared(["operator"], () => file(OPERATOR_PATHS.code, context.operator?.code ?? ""));
  return {
    service: {
      ExecStart: nodeCommand(context.release, [OPERATOR_PATHS.code, mode, machine.name]),
      EnvironmentFile: proxy?.path,
      Environment: [
        `XDG_CACHE_HOME=${OPERATOR_PATHS.downloads}`,
        ...trusted.map(({ path }) => `NODE_EXTRA_CA_CERTS=${path}`),
      ],
    },
    files: [code, ...(proxy ? [proxy] : []), ...trusted],
  };
}
