import { dirname, resolve } from "node:path";
import { BootkeelError, ErrorList, onFailure } from "../base/errors.ts";
import { LIMITS } from "./limits.ts";
import type { LoadedCluster } from "./loaded.ts";
import { inputError, type Path, type Problem, pathText } from "./problem.ts";
import { pullSecretWarnings } from "./settings/pull-secret.ts";
import { type ParsedFile, parseFile } from "./source/parse.ts";
import { readText } from "./source/read.ts";
import { locateIn, mergeTrees, plainOf } from "./source/tree.ts";
import { validate } from "./validate.ts";

export interface LoadOptions {
  /** The cluster is only to be destroyed, so the file need not say who may reach it. */
  readonly toDestroy?: boolean;
}

/** Reads the files, later ones merged over earlier ones. Throws an ErrorList of everything wrong with them. */
export async function loadCluster(files: readonly string[], options: LoadOptions = {}): Promise<LoadedCluster> {
  const read = async (file: string): Promise<ParsedFile> => parseFile(file, await readText(file));
  const results = await Promise.all(files.map((file) => read(file).catch(onFailure((error) => error))));
  const failures = results.filter((result) => result instanceof BootkeelError);
  if (failures.length > 0) throw refusal(failures);
  return clusterFromParsed(results as ParsedFile[], dirname(resolve(files[0] ?? ".")), options);
}

/** For text that is in no file yet. `file` names it in errors, and relative paths start beside it. */
export function clusterFromText(text: string, file: string): LoadedCluster {
  let parsed: ParsedFile;
  try {
    parsed = parseFile(file, text);
  } catch (error) {
    throw error instanceof BootkeelError ? refusal([error]) : error;
  }
  return clusterFromParsed([parsed], dirname(resolve(file)));
}

/** For a cluster that a program defines. Errors are placed by key, since there are no lines. */
export function clusterFromObject(input: unknown, directory: string): LoadedCluster {
  return checked(input, resolve(directory), (path) => pathText(["cluster", ...path]), []);
}

function clusterFromParsed(files: readonly ParsedFile[], directory: string, options?: LoadOptions): LoadedCluster {
  const [first, ...later] = files.map((file) => file.tree);
  const tree = first && later.reduce((base, over) => mergeTrees(base, over), first);
  if (!tree || (tree.content instanceof Map && tree.content.size === 0)) {
    const fix = "To write a cluster file to start from, remove this one and run: bootkeel init";
    throw refusal([inputError("config.empty", tree?.at ?? "-f", "the cluster file is empty", fix)]);
  }
  const { content } = tree;
  if (content instanceof Map && ![...content.keys()].some((key) => /apiVersion|platform|machines|pools/i.test(key))) {
    const message = "this is not a whole cluster file: it has no apiVersion, platform or machines";
    const fix =
      "If it adds to another file, give -f for both. For a file to start from, run: bootkeel init -f NEW-FILE";
    throw refusal([inputError("config.not-a-cluster-file", tree.at, message, fix)]);
  }
  const errors = files.flatMap((file) => file.errors);
  return checked(plainOf(tree), directory, (path) => locateIn(tree, path), errors, options);
}

function checked(
  input: unknown,
  directory: string,
  locate: (path: Path) => string,
  earlier: readonly BootkeelError[],
  { toDestroy }: LoadOptions = {},
): LoadedCluster {
  const { cluster, problems: all } = validate(input);
  const problems = all.filter(({ sparesDestroy }) => !(toDestroy && sparesDestroy));
  const sentence = ({ path, message }: Problem): string => `${pathText(path) || "the cluster"} ${message}`;
  const errors = problems
    .filter((problem) => !problem.warning)
    .slice(0, LIMITS.errorsReported)
    .map((problem) => inputError(problem.code, locate(problem.path), sentence(problem), problem.fix));
  if (!cluster || errors.length + earlier.length > 0) throw refusal([...earlier, ...errors]);
  const warnings = problems.map((problem) => `${locate(problem.path)}  ${sentence(problem)}. ${problem.fix}`);
  const loaded = { cluster, directory, warnings, locate };
  return { ...loaded, warnings: [...warnings, ...pullSecretWarnings(loaded)] };
}

function refusal(errors: readonly BootkeelError[]): ErrorList {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const inFileOrder = errors.slice(0, LIMITS.errorsReported).sort((a, b) => compare(a.where ?? "", b.where ?? ""));
  const count = errors.length < LIMITS.errorsReported ? errors.length : `at least ${LIMITS.errorsReported}`;
  const message = `the cluster file has ${count} ${count === 1 ? "error" : "errors"}`;
  return new ErrorList("config.invalid", message, inFileOrder);
}
