import pLimit from "p-limit";
import { BootkeelError } from "../../base/errors.ts";
import { Secret } from "../../base/secret.ts";
import type { CaName } from "../../config/cluster.ts";
import { isCaName } from "../../config/cluster.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { FAN_OUT, observeMachines } from "../../engine/observe/index.ts";
import { factsOf } from "../../engine/observed.ts";
import { lostAuthorities, recoverPki } from "../../pki/recover.ts";
import { checkUserKey } from "../../pki/user-authority.ts";
import { StateFolder } from "../../state/folder.ts";
import { splitPki } from "../../state/format.ts";
import { refresh } from "../cloud/refresh.ts";
import { onCloud } from "../cloud/session.ts";
import { pkiOf, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { stateCopies } from "./catch-up.ts";
import { readClusterFiles } from "./machine-files.ts";

export interface RebuildOptions extends CommonOptions {
  /** If no key fits the copy, gathers the secrets that machines hold, and encrypts them to this user alone. */
  readonly newKey?: boolean;
}

export interface RebuildResult {
  readonly directory: string;
  /** The controller whose copy was the latest. */
  readonly from: string;
  readonly generation: number;
  readonly unlocked: boolean;
  readonly recipients: readonly string[];
  /** CAs whose keys no machine holds. They issue nothing until they are rotated. */
  readonly lost: readonly CaName[];
}

/** Brings a lost or stale state folder back from the controllers. It changes no machine. */
export async function rebuildState(loaded: LoadedCluster, options: RebuildOptions = {}): Promise<RebuildResult> {
  const { from, text, target } = await withSession(loaded, options, {}, async (session) => ({
    ...(await latestCopy(session)),
    target: session.state.directory,
  }));
  await StateFolder.importCopy(target, text);
  return withSession(loaded, options, { state: true }, async (session) => {
    const { state, task } = session;
    if (options.newKey && !state.unlocked)
      await state.rekey(recoverPki(pkiOf(session), await gatherSecrets(session)), task);
    await rebuildInfrastructure(session);
    const { directory, generation, unlocked, recipients, pki } = state;
    return { directory, from, generation, unlocked, recipients, lost: pki ? lostAuthorities(pki) : [] };
  });
}

/** The keys are back whatever happens here, so a failure is only a warning. */
async function rebuildInfrastructure(session: Session): Promise<void> {
  const cloud = onCloud(session);
  if (!cloud || cloud.infrastructure.pipeline || !session.state.record.installed) return;
  let why = "OpenTofu's state is empty. Bring infra/ back from where the cluster was made, or check tofu.backend.";
  try {
    if (await refresh(cloud)) return;
  } catch (error) {
    if (!(error instanceof BootkeelError) || session.task.signal.aborted) throw error;
    why = [`${error.message}.`, ...error.evidence.slice(0, 1), error.fix].join(" ");
  }
  session.task.emit({ type: "warning", message: `The record of the infrastructure was not rebuilt: ${why}` });
}

async function latestCopy(session: Session): Promise<{ from: string; text: string }> {
  const failures: string[] = [];
  const copies = await stateCopies(session, (controller, error) => {
    if (error.code === "state.too-new") throw error;
    failures.push(`${controller}: ${error.message}`);
  });
  const [latest] = copies;
  if (!latest) {
    throw new BootkeelError("state.no-copy", "no control-plane node gave a copy of the state", {
      evidence: failures,
      fix: "Check that `bootkeel ssh` reaches one. If they are gone, `bootkeel backup restore` brings the state back too.",
    });
  }
  if (copies.some(({ file }) => file.clusterId !== latest.file.clusterId)) {
    throw new BootkeelError(
      "state.mixed-clusters",
      "the control-plane nodes hold different clusters of the same name",
      {
        evidence: copies.map(({ from, file }) => `${from}: ${file.clusterId}`),
        fix: "Check their addresses in the file. Nothing was changed.",
      },
    );
  }
  for (const failure of failures) session.task.emit({ type: "warning", message: `No copy from ${failure}.` });
  return { from: latest.from, text: latest.text };
}

/** Every file on a machine whose digest is that of one of the state's secrets, and the keys of the user's own CAs. */
async function gatherSecrets(session: Session): Promise<Secret[]> {
  const { loaded, state, values, connections, task } = session;
  const pki = pkiOf(session);
  const desired = new Set(splitPki(pki).secrets.map(({ digest }) => digest));
  // One whose records cannot be read is passed over, like one that does not answer.
  const found = await observeMachines(connections, state.record.machines, loaded.cluster.etcd.dataDir, task);
  const onMachines = await pLimit(FAN_OUT).map(state.record.machines, async (machine) => {
    const facts = factsOf({ machines: found }, machine.name);
    const files = Object.entries(facts?.record?.clusterId === state.clusterId ? facts.files : {});
    const paths = files.filter(([, { sha256 }]) => desired.has(sha256)).map(([path]) => path);
    return paths.length > 0 ? readClusterFiles(session, machine, paths) : [];
  });
  const own = Object.entries(loaded.cluster.security.authorities).flatMap(([name, { key }]) =>
    isCaName(name) ? [checkUserKey(name, pki.authorities[name].current.cert, values.secret(key))] : [],
  );
  return [...onMachines.flat().map((text) => Secret.of(text)), ...own];
}
