import fc from "fast-check";
import { expect, test } from "vitest";
import { decide, ORPHAN_MS, type Parent, PROVEN_MS, type Situation, STEADY_MS, TRIAL_MS } from "./decide.ts";
import { extended, healthyMs, type Streak } from "./streak.ts";

const maybe = <T>(value: fc.Arbitrary<T>): fc.Arbitrary<T | undefined> => fc.option(value, { nil: undefined, freq: 3 });
const time = fc.constantFrom(0, STEADY_MS - 1, STEADY_MS, PROVEN_MS - 1, PROVEN_MS, ORPHAN_MS, 100 * ORPHAN_MS);
const uid = fc.constantFrom("p", "q", "r");
const digest = fc.constantFrom("old", "new");
const parent: fc.Arbitrary<Parent> = fc
  .record({
    uid,
    digest: maybe(digest),
    running: fc.boolean(),
    failing: fc.boolean(),
    healthyMs: maybe(time),
    assignedMs: maybe(time),
  })
  .map((each) => (each.running && !each.failing ? each : { ...each, healthyMs: undefined }));
const situation: fc.Arbitrary<Situation> = fc.record({
  vital: fc.boolean(),
  heldStatic: fc.boolean(),
  saved: maybe(fc.record({ parent: uid, digest, exclusive: fc.boolean() })),
  running: fc.boolean(),
  parents: fc.uniqueArray(parent, { selector: (each) => each.uid, maxLength: 3 }),
  orphanedMs: maybe(time),
});

function always(check: (given: Situation) => boolean): void {
  fc.assert(fc.property(situation, check), { seed: 9, numRuns: 3000 });
}

test("a control plane's checkpoint is never dropped", () => {
  always((given) => !decide({ ...given, vital: true }).drop);
});

test("a part of the control plane is never left with nothing to run it", () => {
  always((given) => {
    const { run, unpark } = decide({ ...given, vital: true });
    const parentStands = given.parents.some(
      (each) => each.healthyMs !== undefined || (each.running && !each.failing && each.digest === given.saved?.digest),
    );
    return run || unpark || given.heldStatic || parentStands;
  });
});

test("another version replaces a checkpoint only after sustained health", () => {
  always((given) => {
    const { save } = decide(given);
    const chosen = given.parents.find((each) => each.uid === save);
    const needed = given.saved && given.saved.digest !== chosen?.digest ? PROVEN_MS : STEADY_MS;
    return save === undefined || (chosen?.digest !== undefined && (chosen.healthyMs ?? 0) >= needed);
  });
});

test("a control plane's running checkpoint retires when, and only when, a parent is steadily healthy", () => {
  always((given) => {
    const steady = given.parents.some((each) => (each.healthyMs ?? 0) >= STEADY_MS);
    return !given.saved || decide({ ...given, vital: true, running: true }).run === !steady;
  });
});

test("no checkpoint starts beside a static pod, or without being saved", () => {
  always(
    (given) =>
      !decide({ ...given, heldStatic: true, running: false }).run && !decide({ ...given, saved: undefined }).run,
  );
});

test("a decision that has been carried out is not taken back or repeated", () => {
  always((given) => {
    const { save, run } = decide(given);
    const chosen = given.parents.find((each) => each.uid === save);
    const saved = chosen ? { parent: chosen.uid, digest: String(chosen.digest), exclusive: false } : given.saved;
    const next = decide({ ...given, saved, running: run });
    // A newer parent of the version that has just been saved may still take its place.
    const sameVersion = given.parents.find((each) => each.uid === next.save)?.digest === saved?.digest;
    return next.run === run && (next.save === undefined || (next.save !== save && sameVersion));
  });
});

const optedIn: Situation = {
  vital: false,
  heldStatic: false,
  saved: { parent: "p", digest: "old", exclusive: false },
  running: false,
  parents: [],
};

test("a pod that opted in runs while the API is silent, and is dropped a while after the API has let it go", () => {
  expect(decide(optedIn)).toMatchObject({ run: true, drop: false });
  expect(decide({ ...optedIn, orphanedMs: 0 })).toMatchObject({ run: false, drop: false });
  expect(decide({ ...optedIn, orphanedMs: ORPHAN_MS })).toMatchObject({ run: false, drop: true });
});

test("an older parent becomes the checkpoint again when the newer one is unwell, but not when one look misses it", () => {
  const saves = (healthyMs: number | undefined): string | undefined =>
    decide({
      ...optedIn,
      vital: true,
      saved: { parent: "q", digest: "new", exclusive: false },
      parents: [
        { uid: "q", digest: "new", running: true, failing: false, healthyMs },
        { uid: "p", digest: "old", running: true, failing: false, healthyMs: PROVEN_MS },
      ],
    }).save;
  expect([saves(0), saves(undefined)]).toEqual([undefined, "p"]);
});

test("a checkpoint that holds the machine's ports steps aside while a new parent has its try", () => {
  const runs = (assignedMs: number): boolean =>
    decide({
      ...optedIn,
      saved: { parent: "p", digest: "old", exclusive: true },
      running: true,
      parents: [{ uid: "q", running: false, failing: false, assignedMs }],
    }).run;
  expect([runs(0), runs(TRIAL_MS)]).toEqual([false, true]);
});

test("health counts only since the last restart or bad answer, and not through a long silence", () => {
  const after = (...looks: readonly (readonly [string, boolean | undefined])[]): number | undefined =>
    healthyMs(
      looks.reduce<Streak | undefined>((streak, [run, said], now) => extended(streak, run, said, now), undefined),
      looks.length - 1,
    );
  const [well, unwell, missed] = [
    ["a", true],
    ["a", false],
    ["a", undefined],
  ] as const;
  expect(after(well, well, missed, well)).toBe(3);
  expect(after(well, well, missed)).toBe(0);
  expect(after(well, unwell, well, well)).toBe(1);
  expect(after(well, well, ["b", true])).toBe(0);
  expect(after(well, missed, missed, missed)).toBeUndefined();
});
