import { once } from "node:events";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { assignments, quote } from "../../src/base/shell.ts";
import { HOLD_TABLE, holdRules } from "../../src/engine/adopt/proxy-hold.ts";
import proxyRules from "../../src/engine/adopt/proxy-rules.sh?raw";
import { installMissing } from "../harness/global-setup.ts";
import { eventually } from "../harness/index.ts";
import { Namespace } from "../harness/namespace.ts";

const NODE = "10.0.1.1";
const SERVICE = { metadata: { name: "web" }, spec: { externalIPs: [NODE], ports: [{ port: 80, nodePort: 30080 }] } };
const SERVER = `net.createServer((socket) => socket.end("hello")).listen(8080, () => console.log("ready"))`;
const CLIENT = `net.connect(Number(process.argv[2]), process.argv[1])
  .on("data", (text) => console.log(String(text))).on("error", ({ code }) => console.log(code))`;

const IPTABLES_MODE = `iptables-restore <<END
*nat
:KUBE-SERVICES - [0:0]
:KUBE-MARK-MASQ - [0:0]
:KUBE-SVC-ABCDEFGHIJKLMNOP - [0:0]
:KUBE-KUBELET-CANARY - [0:0]
:KUBE-ROUTER-SERVICES - [0:0]
-A PREROUTING -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
-A PREROUTING -j KUBE-ROUTER-SERVICES
-A KUBE-MARK-MASQ -j MARK --set-xmark 0x4000/0x4000
-A KUBE-SERVICES -d 10.96.0.5/32 -p tcp -m comment --comment "default/web cluster IP" -j KUBE-SVC-ABCDEFGHIJKLMNOP
-A KUBE-SVC-ABCDEFGHIJKLMNOP -p udp -j KUBE-MARK-MASQ
-A KUBE-SVC-ABCDEFGHIJKLMNOP -p tcp -j DNAT --to-destination ${NODE}:8080
COMMIT
*filter
:KUBE-FORWARD - [0:0]
:KUBE-FIREWALL - [0:0]
-A INPUT -j KUBE-FIREWALL
-A FORWARD -m comment --comment "kubernetes forwarding rules" -j KUBE-FORWARD
COMMIT
END`;
const NFTABLES_MODE = `nft -f - <<END
table ip kube-proxy {
  chain web { meta l4proto tcp dnat to ${NODE}:8080; }
  map service-ips { type ipv4_addr : verdict; elements = { 10.96.0.5 : goto web }; }
  chain prerouting { type nat hook prerouting priority -100; ip daddr vmap @service-ips; tcp dport { 80, 30080 } goto web; }
}
END`;

let [node, pod] = [] as unknown as [Namespace, Namespace];
const call = (address: string, port: number) => pod.exec([process.execPath, "-e", CLIENT, address, `${port}`]);
const hold = () => node.sh(`printf %s ${quote(holdRules(["10.96.0.0/12", "fd96::/112"], [SERVICE]))} | nft -f -`);
const settle = (mode: string) => node.sh(assignments({ mode, hold_table: HOLD_TABLE }) + proxyRules);

beforeAll(async () => {
  expect(installMissing("iptables")).toBe(true);
  [node, pod] = await Promise.all([Namespace.create(), Namespace.create()]);
  await node.sh(`ip link add name near type veth peer name far netns ${pod.pid}
    ip address add ${NODE}/24 dev near; ip link set near up; echo 1 >/proc/sys/net/ipv4/ip_forward
    ip route add default via 10.0.1.2`);
  await pod.sh(`ip address add 10.0.1.2/24 dev far; ip link set far up; ip route add default via ${NODE}`);
  await once(node.spawn([process.execPath, "-e", SERVER]).stdout, "data");
});
beforeEach(() => node.sh("nft flush ruleset"));
afterAll(() => Promise.all([node?.destroy(), pod?.destroy()]));

test("a connection made while neither mode has rules waits for the new ones, and is not refused", async () => {
  expect(await call(NODE, 30080)).toBe("ECONNREFUSED\n");
  await node.sh(IPTABLES_MODE);
  await hold();
  expect([await call("10.96.0.5", 80), await call(NODE, 8080)]).toEqual(["hello\n", "hello\n"]);

  await node.sh("iptables -t nat -F");
  const calls = [call("10.96.0.5", 80), call(NODE, 30080), call(NODE, 80)];
  await eventually(async () => expect(await pod.sh("ss -Htn state syn-sent | wc -l")).toBe("3\n"), 30);
  await node.sh(NFTABLES_MODE);
  expect(await Promise.all(calls)).toEqual(["hello\n", "hello\n", "hello\n"]);
});

test("the former mode's rules go only once the new mode has its own, and no one else's go with them", async () => {
  await node.sh(IPTABLES_MODE);
  await hold();
  expect(await settle("nftables")).toContain("has not written");
  expect(await call("10.96.0.5", 80)).toBe("hello\n");

  await node.sh(NFTABLES_MODE);
  expect(await settle("nftables")).toBe("");
  const left = new Set((await node.sh("iptables-save")).match(/KUBE-[\w-]+/g));
  expect(left).toEqual(new Set(["KUBE-FIREWALL", "KUBE-KUBELET-CANARY", "KUBE-ROUTER-SERVICES"]));
  expect(await node.sh("nft list tables")).not.toContain(HOLD_TABLE);
  expect(await node.sh("iptables-legacy-save")).toBe("");
  expect(await call("10.96.0.5", 80)).toBe("hello\n");

  expect(await settle("iptables")).toContain("has not written");
  await node.sh(IPTABLES_MODE);
  expect(await settle("iptables")).toBe("");
  expect(await node.sh("nft list tables")).not.toContain("kube-proxy");
});
