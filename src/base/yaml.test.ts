import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { toYaml } from "./yaml.ts";

test("text that YAML 1.1 would read as another type is quoted", () => {
  for (const text of [
    "on",
    "No",
    "y",
    "~",
    "null",
    "07",
    "1.30",
    "1_000",
    "1e3",
    "12:30",
    "2001-01-01",
    "=",
    "<<",
    "",
  ]) {
    expect(toYaml({ [text]: text })).toBe(`"${text}": "${text}"\n`);
  }
});

test("words, flags and scripts stay readable", () => {
  expect(toYaml({ command: ["--v=2", "/bin/sh"], script: "a\n\n  b\n" })).toBe(
    "command:\n  - --v=2\n  - /bin/sh\nscript: |\n  a\n\n    b\n",
  );
});

test("a shared object is written out, not aliased", () => {
  const labels = { app: "a" };
  expect(toYaml({ a: labels, b: labels })).toBe("a:\n  app: a\nb:\n  app: a\n");
});

test("any text reads back the same under both YAML versions, with no character that Kubernetes refuses", () => {
  const unit = fc.constantFrom(..."ayn01 \n\n\t\r#:-.,'\"\\|>&*[{%\0\u007f\u0085\u00a0\u2028\ufeffé😀", "---", "on");
  fc.assert(
    fc.property(fc.string({ unit }), fc.string({ unit, maxLength: 60, size: "max" }), (key, text) => {
      const value = { [key]: [text, { script: `a${text}\n` }] };
      const written = toYaml(value);
      expect(written).not.toMatch(/[\u007f-\u009f\u2028\ufeff]/);
      for (const version of ["1.1", "1.2"] as const) expect(parse(written, { version })).toEqual(value);
    }),
    { seed: 1, numRuns: 500 },
  );
});
