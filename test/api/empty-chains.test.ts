import { expect, onTestFinished, test } from "vitest";
import { emptyChainMender } from "../../src/agent/network/empty-chains.ts";
import { Namespace } from "../harness/namespace.ts";

const TABLES = ["ip kube-proxy", "ip6 kube-proxy"];
const [WHOLE, STALE, EMPTY] = [1, 2, 3].map((n) => `endpoint-VHMB7MBC-default/web/tcp/http__10.244.0.${n}/80`);
const log = { info() {}, failure() {} };

async function nodeWith(...endpoints: string[]) {
  const node = await Namespace.create();
  onTestFinished(() => node.destroy());
  const choices = endpoints.map((chain, index) => `${index} : goto ${chain}`);
  await node.exec(
    ["nft", "-f", "-"],
    `table ip kube-proxy {
      chain ${WHOLE} { meta l4proto tcp dnat to 10.244.0.1:80; }
      chain ${STALE} { }
      chain ${EMPTY} { }
      chain service-2QRHZV4L-default/web/tcp/http { numgen random mod ${choices.length} vmap { ${choices} }; }
    }`,
  );
  const ended: number[] = [];
  const mend = emptyChainMender(log, TABLES, node.exec, {
    find: async () => [100],
    end: (pid) => ended.push(pid),
    now: () => 0,
  });
  return { mend, ended, rules: () => node.sh("nft list ruleset") };
}

test("an empty chain that a Service uses is set aside, and kube-proxy is restarted once", async () => {
  const { mend, ended, rules } = await nodeWith(WHOLE, EMPTY);
  const before = await rules();
  await mend();
  await mend();
  expect(ended).toEqual([100]);
  expect(await rules()).not.toContain(EMPTY);
  expect((await rules()).replaceAll(/endpoint-set-aside\/[\w-]+/g, EMPTY)).toBe(before);
});

test("empty chains that only wait to be deleted are left alone", async () => {
  const { mend, ended, rules } = await nodeWith(WHOLE);
  const before = await rules();
  await mend();
  expect([ended, await rules()]).toEqual([[], before]);
});

test.each([
  ["succeeds", async () => "", []],
  ["fails", () => Promise.reject(new Error("out of memory")), ["out of memory", "out of memory"]],
])("rules that are slow to list are listed seldom, when the listing %s", async (_, listing, expected) => {
  let now = 0;
  const looks: number[] = [];
  const slowExec = async (command: readonly string[]) => {
    if (command.includes("tables")) return "table ip kube-proxy\n";
    looks.push(now);
    now += 1000;
    return listing();
  };
  const mend = emptyChainMender(log, TABLES, slowExec, { find: async () => [], end() {}, now: () => now });
  const failures: string[] = [];
  for (; now < 150_000; now += 10_000) await mend().catch((error) => failures.push(error.message));
  expect([looks, failures]).toEqual([[0, 101_000], expected]);
});
