import { BadInput, type BootkeelError, messageOf } from "../base/errors.ts";
import { jsonObjectIn } from "../base/json.ts";
import { readText } from "../base/text.ts";
import type { Plan } from "../engine/step.ts";

const VERSION: Plan["version"] = 1;

/** Only the fingerprint is read: `apply` plans again, and runs only if it arrives at the same plan. */
export async function readSavedPlan(file: string): Promise<Pick<Plan, "fingerprint">> {
  const refusal = (code: string, message: string, fix: string): BootkeelError =>
    new BadInput(code, message, { where: file, fix });
  const saveAgain = "Save one with: bootkeel plan --out FILE";
  const text = await readText(file).catch((error: unknown) => {
    throw refusal("plan.unreadable", messageOf(error), saveAgain);
  });
  const { version, fingerprint } = jsonObjectIn(text) ?? {};
  if (typeof version === "number" && version > VERSION) {
    throw refusal("plan.newer-format", "this plan was saved by a newer Bootkeel", "Upgrade Bootkeel, or plan again.");
  }
  if (typeof fingerprint === "string") return { fingerprint };
  throw refusal("plan.unreadable", "this is not a saved plan", saveAgain);
}
