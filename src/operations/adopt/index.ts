import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { BadInput, type BootkeelError } from "../../base/errors.ts";
import { replaceFile, writeIfAbsent } from "../../base/files.ts";
import { keepOutOfGit } from "../../base/git.ts";
import type { JsonObject } from "../../base/json.ts";
import { jsonSchema } from "../../config/fields.ts";
import { clusterFromText } from "../../config/load.ts";
import { pathText } from "../../config/problem.ts";
import { simpleName } from "../../config/schema/common.ts";
import { releaseSource } from "../../config/schema/file.ts";
import { SCHEMA_FILE } from "../../config/starter.ts";
import { knownHostsFile } from "../../host/ssh/known-hosts.ts";
import { StateFolder } from "../../state/folder.ts";
import { stateDirectoryOf, taskOf } from "../session/open.ts";
import type { CommonOptions } from "../session/types.ts";
import { checkedOption, loginFor } from "./login.ts";
import { etcdVersionsOf, pinRunningRelease } from "./release.ts";
import { adoptedPki, adoptedRecord, machinesOf } from "./state.ts";
import { fileText } from "./translate/file-text.ts";
import { setting } from "./translate/findings.ts";
import { type Translation, translate } from "./translate/index.ts";
import { visit } from "./visit.ts";

export interface AdoptOptions extends CommonOptions {
  readonly file?: string;
  readonly name?: string;
  readonly source?: string;
  /** As `platform.ssh` is written. */
  readonly ssh?: object;
}

export interface AdoptResult extends Pick<Translation, "name" | "notes" | "unresolved"> {
  readonly file: string;
  readonly kubernetes: string;
  readonly machines: readonly { readonly name: string; readonly role: string; readonly address: string }[];
  readonly copies: readonly string[];
  readonly loosened: readonly { readonly key: string; readonly effect: string; readonly tighten: string }[];
}

/** Reads a cluster that kubeadm made, and writes its cluster file, lock file and state folder. It changes no machine. */
export async function adopt(target: string, options: AdoptOptions = {}): Promise<AdoptResult> {
  const { file = "cluster.yaml", locked = false } = options;
  const [task, directory, now] = [taskOf(options), dirname(resolve(file)), new Date()];
  const { host, ssh } = loginFor(target, options.ssh);
  const name = checkedOption("the name", simpleName.optional(), options.name);
  const source = checkedOption("the source", releaseSource.optional(), options.source);
  if (existsSync(file)) throw fileExists(file);

  const { survey, knownHosts } = await visit(host, ssh, directory, task);
  const translation = translate(survey, { name, source, ssh: ssh as JsonObject, host, now });
  const { settings, unresolved, notes, copies } = translation;
  const loaded = clusterFromText(fileText(settings), file);
  const stateDirectory = stateDirectoryOf(loaded, options);
  const earlier = await earlierAttempt(stateDirectory, translation);
  const copied = [...copies.keys()].map((path) => join(directory, path));
  const clash = earlier ? undefined : copied.find((path) => existsSync(path));
  if (clash) throw fileExists(clash);
  const { lock, release } = await pinRunningRelease(loaded, etcdVersionsOf(survey), locked, task);
  const pki = await adoptedPki(loaded, survey, translation, now);
  task.signal.throwIfAborted();

  // The cluster file comes last, so that a run which is cut short can be repeated.
  await mkdir(directory, { recursive: true });
  await lock.save();
  await earlier?.discard();
  const state = await StateFolder.create(stateDirectory, translation.name);
  await state.save({ pki, record: adoptedRecord(loaded, survey, release) }, task);
  await replaceFile(knownHostsFile(stateDirectory), knownHosts);
  for (const [path, content] of copies) {
    const folder = dirname(join(directory, path));
    await keepOutOfGit(folder);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await replaceFile(join(directory, path), content.reveal(), 0o600);
  }
  await writeIfAbsent(join(directory, SCHEMA_FILE), `${JSON.stringify(jsonSchema(), null, 2)}\n`);
  const stop = setting("unresolved", unresolved, "Deal with each or decide to do without it, then delete it.");
  if (!(await writeIfAbsent(file, fileText(unresolved.length > 0 ? [...settings, stop] : settings))))
    throw fileExists(file);

  return {
    file,
    name: translation.name,
    kubernetes: release.kubernetes,
    machines: machinesOf(loaded).map(({ name, role, address }) => ({ name, role, address })),
    copies: copied,
    loosened: settings.flatMap(({ path, comment = "", tighten }) =>
      tighten ? [{ key: pathText(path), effect: comment, tighten }] : [],
    ),
    notes,
    unresolved,
  };
}

/** The state that `adopt` left before for the same cluster. No machine holds it, or the survey would have refused. */
async function earlierAttempt(directory: string, { keys }: Translation): Promise<StateFolder | undefined> {
  const state = await StateFolder.open(directory);
  const isSame = state?.pki?.authorities.kubernetes.current.cert === keys.authorities.kubernetes?.cert;
  if (!state || (isSame && state.record.adoption?.stage === "machines")) return state;
  throw new BadInput("state.exists", "the state folder already holds a cluster's state", {
    where: directory,
    fix: "Choose another name with --name, or another folder with --state.",
  });
}

function fileExists(where: string): BootkeelError {
  return new BadInput("adopt.exists", "already exists", {
    where,
    fix: "To read the cluster again, move it away first. For another cluster, use another folder.",
  });
}
