import type { Command, Option } from "commander";
import { quote } from "../base/shell.ts";

/** One point in the command tree, such as `bootkeel backup`, and what may be typed next. */
interface Level {
  readonly path: string;
  readonly commands: readonly Command[];
  readonly options: readonly Option[];
}

function levelsOf(command: Command, path = command.name(), inherited: readonly Option[] = []): Level[] {
  const options = [...command.options, ...inherited];
  return [
    { path, commands: command.commands, options },
    ...command.commands.flatMap((child) => levelsOf(child, `${path} ${child.name()}`, options)),
  ];
}

function flagsOf(options: readonly Option[]): string[] {
  return options.flatMap(({ short, long }) => [short, long]).filter((flag) => flag !== undefined);
}

/** Shell code, for bash and zsh alike, that sets `choices` from the `typed` words, or leaves it empty for a file. */
function choosing(program: Command): string {
  const levels = levelsOf(program);
  const takingValues = new Set(levels.flatMap(({ options }) => flagsOf(options.filter((option) => option.required))));
  const cases = levels.map(({ path, commands, options }) => {
    const words = [...commands.map((command) => command.name()), ...flagsOf(options), "--help"];
    return `      ${quote(path)}) choices=${quote(words.join(" "))} ;;`;
  });
  return `  local level=bootkeel word skip= choices=
  for word in "\${typed[@]}"; do
    if [ -n "$skip" ]; then skip=; continue; fi
    case $word in ${[...takingValues].join("|")}) skip=1 ;; esac
    case "$level $word" in ${levels.map(({ path }) => quote(path)).join("|")}) level="$level $word" ;; esac
  done
  if [ -z "$skip" ]; then
    case $level in
${cases.join("\n")}
    esac
  fi`;
}

function bash(program: Command): string {
  return `_bootkeel() {
  local typed=("\${COMP_WORDS[@]:1:COMP_CWORD-1}")
${choosing(program)}
  COMPREPLY=($(compgen -W "$choices" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _bootkeel bootkeel
`;
}

function zsh(program: Command): string {
  return `#compdef bootkeel
_bootkeel() {
  local typed=("\${(@)words[2,CURRENT-1]}")
${choosing(program)}
  compadd -- \${=choices} || _files
}
if [ "$funcstack[1]" = _bootkeel ]; then _bootkeel "$@"; else compdef _bootkeel bootkeel; fi
`;
}

/** bash and zsh offer files when nothing else fits, but fish has to be told where. */
const FILE_ARGUMENTS = ["archive", "image"];

function fish(program: Command): string {
  const text = (value: string): string => `'${value.replace(/['\\]/g, "\\$&")}'`;
  const linesOf = (command: Command, seen: readonly string[]): string[] => {
    const when = (tests: readonly string[]): string => (tests.length > 0 ? ` -n ${text(tests.join("; and "))}` : "");
    const noneYet = `not __fish_seen_subcommand_from ${command.commands.map((child) => child.name()).join(" ")}`;
    const takesFile = command.registeredArguments.some((argument) => FILE_ARGUMENTS.includes(argument.name()));
    return [
      ...(takesFile ? [`complete -c bootkeel${when(seen)} -F`] : []),
      ...command.options.map(({ short, long = "", required, description }) => {
        const names = `${short ? ` -s ${short.slice(1)}` : ""} -l ${long.slice(2)}`;
        return `complete -c bootkeel${when(seen)}${names}${required ? " -r -F" : ""} -d ${text(description)}`;
      }),
      ...command.commands.flatMap((child) => [
        `complete -c bootkeel${when([...seen, noneYet])} -a ${child.name()} -d ${text(child.summary())}`,
        ...linesOf(child, [...seen, `__fish_seen_subcommand_from ${child.name()}`]),
      ]),
    ];
  };
  return `${["complete -c bootkeel -f", ...linesOf(program, [])].join("\n")}\n`;
}

export const COMPLETION_SCRIPTS: ReadonlyMap<string, (program: Command) => string> = new Map([
  ["bash", bash],
  ["zsh", zsh],
  ["fish", fish],
]);
