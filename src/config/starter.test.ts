import { expect, test } from "vitest";
import { clusterOf } from "../../test/harness/cluster-file.ts";
import { clusterFromText } from "./load.ts";
import { PLATFORM_TYPES } from "./platforms/index.ts";
import { starterText, usualStarter } from "./starter.ts";
import { SERIES } from "./versions.ts";

test.each(PLATFORM_TYPES)(
  "a new %s file starts on a minor version that its source has, and upstream supports",
  (type) => {
    const text = starterText({ name: "demo", ...usualStarter(type) });
    const { version, source } = clusterFromText(text, "cluster.yaml").cluster.kubernetes;
    // Upstream supports three, and the oldest of those for only a few more months.
    if (source === "upstream") expect(Object.keys(SERIES).slice(-2)).toContain(version);
    else expect(SERIES[version]?.packaged).toBeDefined();
  },
);

test("a file that names no version stays on the one that 0.1.0 gave it", () => {
  expect(clusterOf("").kubernetes).toMatchObject({ source: "upstream", version: "1.34" });
});
