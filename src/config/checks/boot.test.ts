import { expect, test } from "vitest";
import { clusterOf } from "../../../test/harness/cluster-file.ts";
import { joinPoolsOf } from "../boot.ts";
import { declaredMachines } from "../expand.ts";
import { validate } from "../validate.ts";

const JOIN = { addresses: ["198.51.100.0/24"] };
const POOL = { name: "spot", role: "worker", count: 6, join: JOIN };

test("a pool that joins by itself has no named machines, and room for each instance to be replaced", () => {
  const cluster = clusterOf(`pools: ${JSON.stringify([POOL])}`);
  expect(declaredMachines(cluster).filter(({ pool }) => pool)).toEqual([]);
  expect(joinPoolsOf(cluster).map(({ join }) => join)).toEqual([{ ...JOIN, max: 12, forgetAfter: "10m" }]);
});

test.each([
  [{ role: "control-plane" }, "is for workers"],
  [{ name: "a".repeat(53) }, "Node names of over 63"],
  [{ join: { ...JOIN, max: 5 } }, "less than the pool's count"],
  [{ join: { ...JOIN, max: 256 } }, "join.max need 257"],
  [{ join: { addresses: ["2001:db8::/64"] } }, "has no IPv4 range"],
  [{ join: { addresses: ["10.0.0.0/8"] } }, "which is for pods or Services"],
])("a pool with %j is refused", (change, reason) => {
  const { problems } = validate({ ...clusterOf(""), pools: [{ ...POOL, ...change }] });
  expect(problems.map(({ message }) => message).join("\n")).toContain(reason);
});
