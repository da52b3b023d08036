import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { builtinObjects } from "../../../test/harness/builtin-addons.ts";
import { componentIn, renderInput, textIn } from "../../../test/harness/render.ts";
import type { JsonObject } from "../../base/json.ts";
import { CRI_SECTIONS } from "../../config/settings/containerd-sections.ts";
import { valueAt } from "../../config/settings/leaves.ts";
import { renderMachines, renderManifests } from "../index.ts";
import type { RenderInput } from "../input.ts";
import { podSpecOf } from "../networks/fit.ts";

const security = { selinuxConfinement: true };
const containerdOf = (input: RenderInput) => componentIn(renderMachines(input), "w1", "containerd");

test.each([
  [{ version: "1.34.3", source: "packages" }, CRI_SECTIONS.one],
  [{ version: "1.36", source: "upstream" }, CRI_SECTIONS.runtime],
])("with %j, the drop-in changes nothing of its section but enable_selinux", async (kubernetes, section) => {
  const containerd = containerdOf(await renderInput({ kubernetes, security }));
  const [config, dropIn] = ["config.toml", "selinux.toml"].map((name) => parse(textIn(containerd, name)));
  const own = valueAt(config as JsonObject, ["plugins", section]) as JsonObject;
  expect(own).not.toHaveProperty("enable_selinux");
  expect(dropIn).toEqual({
    version: config?.version,
    disabled_plugins: ["io.containerd.internal.v1.opt"],
    plugins: { [section]: { ...own, enable_selinux: true } },
  });
  // Users' drop-ins come later, and win.
  expect(config?.imports).toEqual(["/run/containerd/selinux*.toml", "/etc/containerd/conf.d/*.toml"]);
});

test("an enable_selinux in containerd.config is kept", async () => {
  const machineDefaults = { containerd: { config: { plugins: { [CRI_SECTIONS.one]: { enable_selinux: false } } } } };
  expect(textIn(containerdOf(await renderInput({ security, machineDefaults })), "selinux.toml")).toContain(
    "enable_selinux = false",
  );
});

test("containerd has nothing of SELinux where confinement is off, or the kernel is shared", async () => {
  const off = await renderInput({ security: { selinuxConfinement: false } });
  for (const input of [off, { ...(await renderInput({ security })), sharesKernel: true }]) {
    expect(JSON.stringify(containerdOf(input).files)).not.toMatch(/selinux|confine/);
  }
});

test("of Bootkeel's pods, just those that mount the machine's files are unconfined", async () => {
  const typesWith = async (selinuxConfinement: boolean): Promise<Record<string, unknown>> => {
    const components = { coreDNS: { volumes: [{ hostPath: "/etc/zones" }] } };
    const addons = { prometheus: true, metricsServer: true };
    const input = await renderInput({ security: { selinuxConfinement }, components, addons });
    const objects = [...renderManifests(input).flatMap((each) => each.objects), ...builtinObjects(input)];
    const types = objects.map((each) => [
      each.metadata.name,
      valueAt(podSpecOf(each), ["securityContext", "seLinuxOptions", "type"]),
    ]);
    return Object.fromEntries(types.filter(([, type]) => type));
  };
  expect(await typesWith(true)).toEqual({ coredns: "spc_t", "node-metrics": "spc_t" });
  expect(await typesWith(false)).toEqual({});
});
