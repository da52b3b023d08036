import { expect, test } from "vitest";
import { renderInput } from "../../../test/harness/render.ts";
import { type ClusterRecord, EMPTY_RECORD } from "../../state/record.ts";
import { withConfinement } from "./confinement.ts";

const OLDER: ClusterRecord = { machines: [], podRanges: {} };

test.each<[string, ClusterRecord, boolean | undefined, boolean]>([
  ["a new", EMPTY_RECORD, undefined, true],
  ["a new", EMPTY_RECORD, false, false],
  ["an older", OLDER, undefined, false],
  ["an older", OLDER, true, true],
])(
  "%s cluster's pods are confined as its file says, or else only if they always were (%#)",
  async (_, record, said, confined) => {
    const { cluster } = await renderInput({ security: { selinuxConfinement: said } });
    expect(withConfinement(cluster, record).security.selinuxConfinement === true).toBe(confined);
  },
);
