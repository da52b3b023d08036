import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import type { Action } from "../../src/cli/command.ts";
import { COMMANDS } from "../../src/cli/commands/index.ts";
import { describe as describeField } from "../../src/config/explain.ts";
import { allFields, childrenOf, descendantsOf, jsonSchema, type NamedField } from "../../src/config/fields.ts";
import { SETTING_KEYS } from "../../src/config/schema/machines.ts";
import { repositoryFile } from "../harness/scratch.ts";

const MARKER = "<!-- The rest is generated: npm run docs -->\n";

async function expectCurrent(page: string, generated: readonly string[]): Promise<void> {
  const [written] = readFileSync(repositoryFile(page), "utf8").split(MARKER);
  const whole = `${written}${MARKER}\n${generated.join("\n\n")}\n`;
  await expect(whole, `${page} is out of date. Run: npm run docs`).toMatchFileSnapshot(repositoryFile(page));
}

function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [head, head.map(() => "---"), ...rows].map(line).join("\n");
}

function keyTable(fields: readonly NamedField[], strip = ""): string {
  const rows = fields.map(describeField).map(({ name, type, required, default: fallback, description }) => {
    const given = fallback === undefined ? "" : `\`${fallback}\``;
    return [`\`${name.replace(strip, "")}\``, type, required ? "required" : given, description];
  });
  return table(["Key", "Takes", "Default", "Meaning"], rows);
}

/** Settings that several sections share are listed once. */
function keyReference(): string[] {
  const top = childrenOf("", jsonSchema());
  const all = allFields();
  const isSetting = (name: string): boolean =>
    SETTING_KEYS.includes(/^(?:machines\[\]|pools\[\]|groups\.NAME|machineDefaults)\.(\w+)/.exec(name)?.[1] ?? "");
  const under = (prefix: string): NamedField[] => all.filter(({ name }) => name.startsWith(prefix));
  const sections = top.flatMap(({ name, field }) => {
    const own = descendantsOf(name, field).filter(
      (each) => !isSetting(each.name) && !/^components\..*\./.test(each.name),
    );
    return own.length > 0 ? [`### ${name}`, keyTable(own)] : [];
  });
  return [
    "### Top level",
    keyTable(top),
    ...sections,
    "### Component settings",
    "Each entry of `components` takes these.",
    keyTable(under("components.apiServer."), "components.apiServer."),
    "### Machine settings",
    "`machineDefaults`, each group, each machine and each pool take these. `ssh` has the keys of `platform.ssh`.",
    keyTable(
      under("machineDefaults.").filter(({ name }) => !name.includes(".ssh.")),
      "machineDefaults.",
    ),
  ];
}

const actions: readonly Action[] = COMMANDS.flatMap((entry) =>
  "commands" in entry ? entry.commands.map((each) => ({ ...each, usage: `${entry.usage} ${each.usage}` })) : [entry],
);

function commandReference({ usage, summary, details, options = {}, examples }: Action): string[] {
  const flags = Object.entries(options).map(([flag, help]) => [`\`${flag}\``, help]);
  return [
    `### \`${usage}\``,
    `${summary}.${details ? ` ${details}` : ""}`,
    ...(flags.length > 0 ? [table(["Flag", "Effect"], flags)] : []),
    `\`\`\`sh\n${examples.map(([line, effect]) => `# ${effect}\n${line}`).join("\n")}\n\`\`\``,
  ];
}

describe("generated pages are current", () => {
  test("the cluster file's keys", async () => {
    expect(allFields().filter(({ field }) => !field.description)).toEqual([]);
    await expectCurrent("docs/cluster-file.md", keyReference());
  });

  test("the commands", async () => {
    expect(actions.filter(({ examples }) => examples.length === 0)).toEqual([]);
    await expectCurrent("docs/commands.md", actions.flatMap(commandReference));
  });
});
