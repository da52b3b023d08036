import { writeFileSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { quietTask } from "../../src/base/events.ts";
import { assignments } from "../../src/base/shell.ts";
import type { Machine } from "../../src/config/machine.ts";
import { factsScript } from "../../src/engine/preflight/facts.ts";
import { debianTree } from "../../src/release/packages/debian.ts";
import journal from "../../src/render/host/journal.sh?raw";
import kernel from "../../src/render/host/kernel.sh?raw";
import links from "../../src/render/host/links.sh?raw";
import rules from "../../src/render/host/rules.sh?raw";
import { Command } from "../harness/command.ts";
import { debianPins } from "../harness/registry.ts";
import { controller, renderInput } from "../harness/render.ts";
import { scratchDirectory } from "../harness/scratch.ts";

// What other systems than Debian 13 need. Shell functions stand for the programs that only they have.
const sh = (...parts: string[]): Promise<string> =>
  new Command(["unshare", "--net", "--mount", "sh"], { stdin: parts.join("\n") }).succeeds();

test("nft gets the rules that close pods through a pipe, since SELinux lets it read no file in /var/lib", async () => {
  const file = join(scratchDirectory("selinux"), "closed.nft");
  writeFileSync(file, "table inet closed {}\n");
  const confined = `nft() { [ "$1" != -f ] || { [ "$2" = - ] && [ -p /dev/stdin ]; } && command nft "$@"; }`;
  const variables = assignments({ closed_rules_file: file, policy_table: "closed" });
  expect(await sh(journal, rules, variables, confined, "close_pods; nft list tables")).toBe("table inet closed\n");
});

test("under SELinux, programs get a type that systemd runs, after the policy's own labels", async () => {
  const tools = 'restorecon() { echo restorecon; }; chcon() { echo chcon "$@"; }; kubernetes=/etc/kubernetes';
  const label = (enabled: boolean, shared: string): Promise<string> =>
    sh(journal, kernel, tools, `selinuxenabled() { ${enabled}; }; shares_kernel=${shared}; label_for_selinux`);
  expect(await label(true, "")).toBe("restorecon\nchcon -R -t bin_t /opt/bootkeel/\n");
  expect([await label(false, ""), await label(true, "yes")]).toEqual(["", ""]);
});

test("NetworkManager and networkd are told to leave the pod network's links alone", async () => {
  const script = `set -euf; mount -t tmpfs run /run; mkdir -p /run/systemd/netif; touch /run/systemd/netif/state
    systemctl() { :; }; networkctl() { :; }; journal=/run/undo provider_config=10-calico.conflist provider_links='cali* tunl0'
    protect_links; make_way_for_provider; cd /run; grep -r = NetworkManager systemd | LC_ALL=C sort`;
  expect((await sh(journal, links, script)).trim().split("\n")).toEqual([
    "NetworkManager/conf.d/bootkeel-provider.conf:unmanaged-devices+=interface-name:cali*;interface-name:tunl0;",
    "NetworkManager/conf.d/bootkeel.conf:unmanaged-devices+=interface-name:bootkeel*;",
    "systemd/network/05-bootkeel-provider.link:MACAddressPolicy=none",
    "systemd/network/05-bootkeel-provider.link:OriginalName=cali* tunl0",
    "systemd/network/05-bootkeel-provider.network:Name=cali* tunl0",
    "systemd/network/05-bootkeel-provider.network:Unmanaged=yes",
    "systemd/network/05-bootkeel.link:MACAddressPolicy=none",
    "systemd/network/05-bootkeel.link:OriginalName=bootkeel*",
    "systemd/network/05-bootkeel.network:Name=bootkeel*",
    "systemd/network/05-bootkeel.network:Unmanaged=yes",
    "systemd/networkd.conf.d/bootkeel-provider.conf:ManageForeignRoutingPolicyRules=no",
    "systemd/networkd.conf.d/bootkeel.conf:ManageForeignRoutes=no",
  ]);
});

test("preflight reads the containerd that runs, though it is not on PATH and its file is not in /etc", async () => {
  const tree = await debianTree(String((await debianPins(["containerd"])).containerd), quietTask.signal);
  const [program, file] = [join(tree, "usr/bin/containerd"), join(scratchDirectory("flatcar"), "config.toml")];
  // It waits for the end of a file that it would refuse, and so never starts.
  await new Command(["mkfifo", file]).succeeds();
  const daemon = new Command([program, "--config", file]);
  const pipe = await open(file, "w");
  await pipe.write("[");
  onTestFinished(() => daemon.kill().then(() => pipe.close()));
  const runc = 'plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc';
  writeFileSync(`${file}.new`, `version = 2\n[${runc}.options]\nSystemdCgroup = true\n`);
  await rename(`${file}.new`, file);

  const input = await renderInput({ machines: [{ ...controller(1), containerd: { use: "existing" } }] });
  const script = factsScript({ ...input, etcdMembers: new Set() }, input.machines[0] as Machine);
  const facts = await sh(`systemctl() { [ "$1" = show ] && echo ${daemon.child.pid}; }`, script);
  expect(facts).toContain(`@containerd\n${program}\n`);
  expect(facts).toContain(`@containerd-file\n${file}\n`);
  expect(facts).toContain("SystemdCgroup = true");
});
