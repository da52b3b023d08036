import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { resolve } from "node:path";
import { BadInput } from "../../base/errors.ts";
import { readText } from "../../base/text.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { controllersOf } from "../../config/machine.ts";
import { factsOf } from "../../engine/observed.ts";
import { withRemoved } from "../../state/exposure.ts";
import type { StateFolder } from "../../state/folder.ts";
import { createIdentity, recipientsIn, writeIdentity } from "../../state/identity.ts";
import type { ClusterRecord } from "../../state/record.ts";
import { isChangingHands } from "../../state/record.ts";
import { runPlan, stateCopyStep } from "../session/converge.ts";
import { withLock } from "../session/locking.ts";
import { makePlanWithoutKey } from "../session/make-plan.ts";
import { withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { recoveryPath } from "./recovery.ts";

const LATER_BACKUPS_ONLY =
  "The new key does not open earlier backups. To make a new backup, run: bootkeel backup create";

export interface Recipient {
  /** An age public key. */
  readonly recipient: string;
  readonly name?: string;
  /** Its identity is in this user's key file. */
  readonly yours: boolean;
}

/** Who can read the state's secrets. It needs no key. */
export function listRecipients(loaded: LoadedCluster, options: CommonOptions = {}): Promise<Recipient[]> {
  return withSession(loaded, options, { state: true }, async ({ state }) => {
    const held = await recipientsIn();
    return state.recipients.map((recipient) => ({
      recipient,
      name: nameOf(state, recipient),
      yours: held.includes(recipient),
    }));
  });
}

/** Adding one that is there only gives it the name. */
export function addRecipient(
  loaded: LoadedCluster,
  recipient: string,
  options: CommonOptions & { readonly name?: string } = {},
): Promise<void> {
  return withSession(loaded, options, { state: true }, (session) => {
    const record = named(session.state, recipient, options.name);
    return setRecipients(session, [...session.state.recipients, recipient], record);
  });
}

/** Moves the recovery key that `apply` left on this computer to `path`, or else adds a new one. Gives its public key. */
export function addRecoveryKey(
  loaded: LoadedCluster,
  path: string,
  options: CommonOptions & { readonly name?: string } = {},
): Promise<string> {
  return withSession(loaded, options, { state: true }, async (session) => {
    const { state } = session;
    state.requireUnlocked();
    if (existsSync(path)) {
      throw new BadInput("usage.file-exists", "the file exists, and a key is never overwritten", {
        where: path,
        fix: "Name a new file, or add the public key in its first line with `bootkeel state recipients add`.",
      });
    }
    const [from, to] = [recoveryPath(state), resolve(path)];
    const [waiting] = await recipientsIn(from);
    if (waiting && state.recipients.includes(waiting)) {
      await writeIdentity(to, await readText(from));
      await rm(from);
      return waiting;
    }
    const recipient = await createIdentity(to);
    const name = options.name ?? `recovery-${recipient.slice(-4)}`;
    await setRecipients(session, [...state.recipients, recipient], named(state, recipient, name));
    return recipient;
  });
}

function nameOf({ record }: StateFolder, recipient: string): string | undefined {
  return record.recipientNames?.[recipient] ?? (recipient === record.recovery?.recipient ? "recovery" : undefined);
}

function named(state: StateFolder, recipient: string, name: string | undefined): ClusterRecord {
  const { record, recipients } = state;
  if (name === undefined) return record;
  const isTaken = recipients.some((each) => each !== recipient && nameOf(state, each) === name);
  if (isTaken || !/^(?!age1)[\p{L}\p{N}][\p{L}\p{N}._@+ -]{0,63}$/iu.test(name)) {
    throw new BadInput("usage.bad-argument", isTaken ? "another recipient has that name" : "that is no name", {
      fix: "Give a name of its own, of up to 64 letters, digits, spaces and ._@+-",
    });
  }
  return { ...record, recipientNames: { ...record.recipientNames, [recipient]: name } };
}

/** Keeps later secrets from them. What they could already read stays valid until `rotate` replaces all of it. */
export function removeRecipient(
  loaded: LoadedCluster,
  keyOrName: string,
  options: CommonOptions = {},
): Promise<{ rotationUnderWay: boolean }> {
  return withSession(loaded, options, { state: true }, async (session) => {
    const { state } = session;
    state.requireUnlocked();
    const recipient = state.recipients.find((each) => [each, nameOf(state, each)].includes(keyOrName));
    const others = state.recipients.filter((each) => each !== recipient);
    if (!recipient) {
      throw new BadInput("state.unknown-recipient", "that is not one of the state's recipients", {
        fix: "See them with `bootkeel state recipients`.",
      });
    }
    if (!(await recipientsIn()).some((held) => others.includes(held))) {
      throw new BadInput("state.own-recipient", "that is your own key, and you would be locked out", {
        fix: "Run this with another recipient's key, which shows that one still works.",
      });
    }
    await setRecipients(session, others, withRemoved(state.record, state.pki, [recipient]));
    return { rotationUnderWay: state.pki?.rotation !== undefined };
  });
}

/** Also updates the controllers' copies, which `state rebuild` and backups use, and changes nothing else there. */
async function setRecipients(session: Session, recipients: readonly string[], record: ClusterRecord): Promise<void> {
  const { state, task } = session;
  state.requireUnlocked();
  if (!state.record.installed || isChangingHands(state.record)) return state.save({ recipients, record }, task);
  const gainsOne = recipients.some((each) => !state.recipients.includes(each));
  await withLock(session, "state recipients", async (lock) => {
    await state.save({ recipients, record }, task);
    if (gainsOne) task.emit({ type: "notice", message: LATER_BACKUPS_ONLY });
    const planned = await makePlanWithoutKey(session, { kind: "maintain" });
    const holders = controllersOf(session.machines).map(({ name }) => name);
    // Not from the plan, which only starts machines while any is stopped.
    const steps = holders.filter((name) => factsOf(planned.observed, name)?.record).map(stateCopyStep);
    await runPlan(session, planned, lock, steps);
    for (const name of holders.filter((each) => !factsOf(planned.observed, each))) {
      task.emit({ type: "warning", message: `${name} keeps its older copy of the state until the next apply.` });
    }
  });
}
