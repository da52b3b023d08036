import { dirname } from "node:path";
import type { AdoptResult } from "../../operations/adopt/index.ts";
import { columnsOf, counted, harmless, indent, listed, type Paint, wrapped } from "./style.ts";

export function adoptedText(result: AdoptResult, paint: Paint): string {
  const { file, name, kubernetes, machines, copies, loosened, notes, unresolved } = result;
  const flag = file === "cluster.yaml" ? "" : ` -f ${file}`;
  const section = (title: string, lines: readonly string[]): string[] =>
    lines.length > 0 ? [`${title}\n${indent(lines.map(harmless).join("\n"))}`] : [];
  const roles = [...new Set(machines.map(({ role }) => role))].map(
    (role) => `${role}: ${listed(machines.filter((each) => each.role === role).map((each) => each.name))}`,
  );
  // The same key may be loosened on each of many machines.
  const advice = [...new Set(loosened.map(({ effect }) => effect))].map((effect) => {
    const alike = loosened.filter((each) => each.effect === effect);
    return `${listed(
      alike.map(({ key }) => key),
      2,
    )}\n  ${effect} To tighten it: ${alike[0]?.tighten}`;
  });
  const kept = copies[0]
    ? ` ${dirname(copies[0])} holds files from the machines, and is kept out of git: keep a copy.`
    : "";
  const next =
    unresolved.length > 0
      ? `Deal with each entry under \`unresolved\` and delete it, then run: bootkeel plan${flag}`
      : `Look it over, then run: bootkeel plan${flag}`;
  const text = [
    ...section(paint("bold", `${name}: Kubernetes ${kubernetes} on ${counted(machines.length, "machine")}`), roles),
    ...section(paint("bold", "Looser than Bootkeel's defaults, so that what runs keeps running"), advice),
    ...section(paint("bold", "The takeover also changes this"), notes),
    ...section(paint("red", "Not in the file, and so in the way of the takeover"), unresolved),
    `Wrote ${file}, the lock file and the state folder. No machine was changed.${kept}\n${next}`,
  ].join("\n\n");
  return wrapped(text, columnsOf(process.stdout) ?? Number.POSITIVE_INFINITY);
}
