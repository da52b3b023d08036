import { expect, test } from "vitest";
import { DELETE_EMPTY_CHAINS } from "../../src/plan/proxy-chains.ts";
import { Command } from "../harness/command.ts";

const GONE = "endpoint-ALFXTL5K-default/kubernetes/tcp/https__192.0.2.11/6443";
const WHOLE = "endpoint-BAVBYS25-default/kubernetes/tcp/https__192.0.2.12/6443";
const IN_USE = "endpoint-G34R7BNP-default/kubernetes/tcp/https__192.0.2.13/6443";

test("before kube-proxy is replaced, only the chains of endpoints that have gone are deleted", async () => {
  const table = (family: string) => `table ${family} kube-proxy {
    chain ${GONE} {}
    chain ${WHOLE} { counter; }
    chain ${IN_USE} {}
    chain cluster-ips-check {}
    chain service-2QRHZV4L { goto ${IN_USE}; }
  }`;
  const script = `nft -f -\n${DELETE_EMPTY_CHAINS}\nnft list ruleset`;
  const stdin = `${table("ip")}\n${table("ip6")}\n`;
  const rules = await new Command(["unshare", "--net", "sh", "-ec", script], { stdin }).succeeds();
  const kept = [WHOLE, IN_USE, "cluster-ips-check", "service-2QRHZV4L"];
  expect([...rules.matchAll(/chain (\S+)/g)].map(([, name]) => name)).toEqual([...kept, ...kept]);
});
