import fc from "fast-check";
import { expect, test } from "vitest";
import { expression, joined, toJsonSyntax } from "./stack.ts";

/** Reads a template as HCL does, from the left, and marks whatever it would evaluate that is not a constant. */
function evaluated(template: unknown): string {
  return String(template).replace(
    /\$(\$\{)|%(%\{)|\$\{"([$%]+)"\}|[$%]\{(?:own\})?/g,
    (found, dollar, percent, constant) => dollar ?? percent ?? constant ?? `<${found}>`,
  );
}

const text = fc.string({ unit: fc.constantFrom(...'$%{}"~a') });
const seeded = { seed: 1, numRuns: 500 };

test("no text becomes an expression or a directive, as a value or as a key", () => {
  fc.assert(
    fc.property(text, (written) => {
      const entries = Object.entries(Object(toJsonSyntax({ [written]: written })));
      expect(entries.flat().map(evaluated)).toEqual([written, written]);
    }),
    seeded,
  );
});

test("text around one of Bootkeel's expressions neither escapes it nor adds another", () => {
  fc.assert(
    fc.property(text, text, (before, after) => {
      expect(evaluated(toJsonSyntax(joined(before, expression("own"), after)))).toBe(`${before}<\${own}>${after}`);
    }),
    seeded,
  );
});
