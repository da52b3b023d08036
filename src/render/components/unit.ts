import type { ImageName, ProgramName, Release } from "../../release/release.ts";
import { type Component, type MachineFile, REVISION_VARIABLE } from "../machine-config.ts";
import { PATHS, UNITS } from "../paths.ts";
import { file, revisionOf } from "./component.ts";

export type Section = Readonly<Record<string, string | number | readonly string[] | undefined>>;

export interface UnitDefinition {
  readonly name: keyof typeof UNITS;
  readonly unit: Section;
  readonly service: Section;
  readonly files: readonly MachineFile[];
  readonly programs?: readonly ProgramName[];
  readonly images?: readonly ImageName[];
}

export function unitComponent(definition: UnitDefinition): Component {
  const { name, service, files, programs = [], images = [] } = definition;
  const unit = { ...definition.unit, StartLimitIntervalSec: 0 };
  const revision = revisionOf(name, files, [unit, service]);
  const text = [
    section("Unit", unit),
    `${section("Service", service)}Environment=${REVISION_VARIABLE}=${name}:${revision}\n`,
    section("Install", { WantedBy: "multi-user.target" }),
  ].join("\n");
  return {
    name,
    files: [...files, file(`${PATHS.units}/${UNITS[name]}`, text)],
    runtime: { kind: "unit", unit: UNITS[name], ...(service.Type === "oneshot" && { oneshot: true }) },
    revision,
    programs,
    images,
  };
}

export function section(title: string, settings: Section): string {
  const lines = Object.entries(settings).flatMap(([key, value]) =>
    [value ?? []].flat().map((one) => `${key}=${one}\n`),
  );
  return `[${title}]\n${lines.join("")}`;
}

/** A command line in which systemd expands nothing. */
export function commandLine(words: readonly string[]): string {
  return words.map(unitWord).join(" \\\n  ");
}

/** Bootkeel's own programs mostly wait, so memory matters more than speed. */
export function nodeCommand({ programs }: Release, words: readonly string[]): string {
  const small = ["--max-semi-space-size=1", "--v8-pool-size=1", "--no-opt"];
  return commandLine([`${programs.node.directory}/bin/node`, ...small, ...words]);
}

function unitWord(word: string): string {
  if (/^[\w@+=:,./-]+$/.test(word)) return word;
  // JSON's escapes are among the C escapes that systemd reads.
  return JSON.stringify(word).replace(/[%$]/g, "$&$&");
}

/** The text of an `EnvironmentFile`. */
export function environmentFile(variables: Readonly<Record<string, string>>): string {
  return Object.entries(variables)
    .map(([name, value]) => `${name}="${value.replace(/["\\`$]/g, "\\$&")}"\n`)
    .join("");
}
