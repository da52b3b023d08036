import * as z from "zod";
import { freeForm, list, type Mapping, mapping, switchable } from "./collections.ts";
import { asBoolean, choice, line, yesOrNo } from "./scalars.ts";

const patch = mapping({
  kind: line.describe("The kind of object to patch."),
  name: line.optional().describe("Its name. Without it, every object of the kind is patched."),
  patch: z.union([freeForm, list(freeForm)]).describe("A mapping is merged, a list is a JSON Patch."),
});

export const addonOptions = {
  patches: list(patch).prefault([]).describe("Changes to its objects, in order."),
  wait: yesOrNo.prefault(true).describe("Whether `apply` waits until its workloads are ready."),
  prune: choice(["safe", "all", "none"])
    .prefault("safe")
    .describe("What is deleted once it has left the file. `safe` spares volumes, and CRDs and namespaces in use."),
};

/** One of Bootkeel's own addons: `true`, `false`, or its settings. */
export function builtin<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodOptional<z.ZodType<Mapping<Shape & typeof addonOptions> | undefined>> {
  return switchable(mapping({ ...shape, ...addonOptions }));
}

/** A value, or `false` for none. */
export function orFalse(value: z.ZodType<string>): z.ZodType<string | false> {
  return z.preprocess((input) => (asBoolean(input) === false ? false : input), z.union([value, z.literal(false)]));
}
