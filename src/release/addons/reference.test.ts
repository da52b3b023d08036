import fc from "fast-check";
import { expect, test } from "vitest";
import { parseReference } from "./reference.ts";

const DIGEST = `sha256:${"a".repeat(64)}`;

test.each([
  ["nginx", { name: "docker.io/library/nginx", tag: "latest" }],
  ["nginx:1.27", { name: "docker.io/library/nginx", tag: "1.27" }],
  ["index.docker.io/grafana/grafana:12", { name: "docker.io/grafana/grafana", tag: "12" }],
  ["localhost/a", { name: "localhost/a", tag: "latest" }],
  ["host:5000/a/b.c:v1", { name: "host:5000/a/b.c", tag: "v1" }],
  [`quay.io/a@${DIGEST}`, { name: "quay.io/a", digest: DIGEST }],
  [`quay.io/a:v1@${DIGEST}`, { name: "quay.io/a", tag: "v1", digest: DIGEST }],
  ["quay.io/a/../b", undefined],
  ["Nginx", undefined],
  ["", undefined],
])("%s is read as a container runtime reads it", (written, expected) => {
  expect(parseReference(written)).toEqual(expected);
});

test("a name that has been read reads back as itself", () => {
  const text = fc.array(fc.constantFrom("a", "b.io", "/", ":", "5", "..", "@", " ")).map((parts) => parts.join(""));
  const property = fc.property(text, (written) => {
    const image = parseReference(written);
    if (image) expect(parseReference(`${image.name}:${image.tag}`)).toEqual(image);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
