import "../harness/simulation/seams.ts";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { rotate } from "../../src/operations/rotate/index.ts";
import { withSession } from "../../src/operations/session/open.ts";
import { keyConcerns } from "../../src/operations/state/concerns.ts";
import {
  addRecipient,
  addRecoveryKey,
  listRecipients,
  removeRecipient,
} from "../../src/operations/state/recipients.ts";
import { recoveryPath } from "../../src/operations/state/recovery.ts";
import { createIdentity } from "../../src/state/identity.ts";
import { openState } from "../../src/state/opened.ts";
import { Simulation } from "../harness/simulation/index.ts";
import { scratchFolder } from "../harness/trust.ts";

beforeEach(() => void vi.stubEnv("CI", undefined).stubEnv("BOOTKEEL_RECOVERY_RECIPIENT", undefined));

const concernsOf = ({ loaded }: Simulation) => withSession(loaded, {}, {}, async (session) => keyConcerns(session));
const waitingKey = (cluster: Simulation) => recoveryPath(JSON.parse(cluster.state));

async function said(cluster: Simulation) {
  const messages: string[] = [];
  await cluster.apply({ onEvent: (event) => void ("message" in event && messages.push(event.message)) });
  return messages;
}

test("a first apply ends with a recovery key that opens the state, and status asks until it is put away", async () => {
  const cluster = new Simulation("c1 c2 c3");
  expect((await said(cluster)).at(-1)).toContain(`Made a recovery key, ${waitingKey(cluster)}`);
  await cluster.expectConverged();
  expect(statSync(waitingKey(cluster)).mode & 0o777).toBe(0o600);
  expect((await concernsOf(cluster)).warnings).toEqual([expect.stringContaining("still on this computer")]);
  expect((await said(cluster)).join()).not.toContain("recovery");

  const [safe, key] = [join(scratchFolder(), "safe.key"), readFileSync(waitingKey(cluster), "utf8")];
  await addRecoveryKey(cluster.loaded, safe);
  expect([existsSync(waitingKey(cluster)), readFileSync(safe, "utf8")]).toEqual([false, key]);
  expect(await concernsOf(cluster)).toEqual({ problems: [], warnings: [] });
  vi.stubEnv("BOOTKEEL_KEY_FILE", safe);
  expect((await openState(cluster.state, "state")).vault).toBeDefined();
});

test("an apply that is declined makes no key", async () => {
  const cluster = new Simulation("c1");
  await expect(cluster.apply({ confirm: () => false })).rejects.toMatchObject({ code: "declined" });
  expect(existsSync(`${process.env.XDG_CONFIG_HOME}/bootkeel`)).toBe(false);
});

test("a key that was made on a CI runner is not counted on, and a public key can be given instead", async () => {
  vi.stubEnv("CI", "true");
  const cluster = await Simulation.installed("c1");
  vi.stubEnv("BOOTKEEL_KEY_FILE", `${process.env.XDG_CONFIG_HOME}/bootkeel/identity.txt`);
  vi.stubEnv("XDG_CONFIG_HOME", scratchFolder());
  expect((await concernsOf(cluster)).warnings).toEqual([expect.stringContaining("made on a CI runner")]);
  await addRecoveryKey(cluster.loaded, join(scratchFolder(), "own.key"));
  expect((await concernsOf(cluster)).warnings).toEqual([]);

  const recipient = await createIdentity(join(scratchFolder(), "safe.key"));
  vi.stubEnv("BOOTKEEL_RECOVERY_RECIPIENT", recipient);
  const other = await Simulation.installed("c1");
  expect(await listRecipients(other.loaded)).toMatchObject([{ yours: true }, { recipient, name: "recovery" }]);
  expect([existsSync(waitingKey(other)), (await concernsOf(other)).warnings]).toEqual([false, []]);
});

test("a removed recipient is a problem until every key that they could read is replaced", async () => {
  const cluster = await Simulation.installed("c1");
  await addRecipient(cluster.loaded, await createIdentity(join(scratchFolder(), "ada.key")), { name: "ada" });
  await removeRecipient(cluster.loaded, "ada");
  const standing = [expect.stringMatching(/removed recipient ada .* `bootkeel rotate all`/)];
  await cluster.apply();
  await rotate(cluster.loaded, { what: "ca" });
  expect((await concernsOf(cluster)).problems).toEqual(standing);
  await rotate(cluster.loaded, { what: "all" }, { oneStage: true });
  await rotate(cluster.loaded, { what: "resume" }, { oneStage: true });
  expect((await concernsOf(cluster)).problems).toEqual(standing);
  await rotate(cluster.loaded, { what: "resume" });
  expect((await concernsOf(cluster)).problems).toEqual([]);
});

test("a new key is said not to open earlier backups, and the waiting recovery key is not new", async () => {
  const cluster = await Simulation.installed("c1");
  const saidOf = async (name: string) => {
    const messages: string[] = [];
    const onEvent = (event) => void ("message" in event && messages.push(event.message));
    await addRecoveryKey(cluster.loaded, join(scratchFolder(), name), { onEvent });
    return messages.join();
  };
  expect(await saidOf("moved.key")).not.toContain("earlier backups");
  expect(await saidOf("another.key")).toContain("does not open earlier backups");
});
