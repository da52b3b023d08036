import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { quietTask } from "../../src/base/events.ts";
import { quote } from "../../src/base/shell.ts";
import type { CloudType } from "../../src/config/platforms/index.ts";
import { searchFiles } from "../../src/platforms/cloud/files.ts";
import { Infrastructure } from "../../src/platforms/cloud/infrastructure.ts";
import { CLOUDS } from "../../src/platforms/clouds.ts";
import { cloudFile, modelFor, type Resources, settingOf } from "../harness/cloud.ts";
import { scratchDirectory } from "../harness/scratch.ts";

process.env.XDG_CACHE_HOME = scratchDirectory("cache");

const says = (message: object): string => `echo ${quote(JSON.stringify({ "@level": "info", ...message }))}`;
const fails = (summary: string): string => `${says({ diagnostic: { severity: "error", summary } })}; exit 1`;
const plans = (action: string, addr: string): string =>
  says({ type: "planned_change", change: { action, resource: { addr } } });

/** In OpenTofu's place, a script that gives a cloud's refusal. */
async function withTofu(type: CloudType, cases: string, settings = {}) {
  const folder = scratchDirectory("tofu");
  const [program, log] = [join(folder, "tofu"), join(folder, "log")];
  writeFileSync(program, `#!/bin/sh\nlog=${quote(log)}\necho "$*" >>"$log"\ncase "$*" in ${cases} esac\n`, {
    mode: 0o755,
  });
  const security = { serviceAccountIssuer: "https://issuer.example.test" };
  const file = cloudFile(type, { tofu: { program }, ...settings }, { security });
  const infrastructure = new Infrastructure(settingOf(file), folder);
  return { infrastructure, model: await modelFor(file), calls: () => readFileSync(log, "utf8") };
}

test("destroy finishes around the VPC that DigitalOcean has made its default, and names it", async () => {
  const { infrastructure, model, calls } = await withTofu(
    "digitalocean",
    `destroy*) grep -q 'state rm' "$log" || { ${fails("403 Can not delete default VPCs")}; } ;;
     'state list') echo digitalocean_vpc.main ;;`,
  );
  expect(await infrastructure.destroy(model, false, quietTask)).toEqual([expect.stringContaining("network.id")]);
  expect(calls()).toMatch(/state rm digitalocean_vpc.main\ndestroy/);
});

test.each([
  ["is taken over if destroy left it", plans("import", "azurerm_resource_group.volumes"), "import"],
  ["is made if there is none", fails("Cannot import non-existent remote object"), "create"],
])("Azure's group of volumes %s", async (_, withImport, action) => {
  const { infrastructure, model } = await withTofu(
    "azure",
    `plan*) if grep -qs resourceGroups/prod-abc123-volumes import.tf.json; then ${withImport};
       else ${plans("create", "azurerm_resource_group.volumes")}; fi ;;`,
    { diskDriver: true },
  );
  expect((await infrastructure.plan(model, quietTask)).changes).toMatchObject([{ action }]);
});

test("each search for what is left on Azure names a type, without which its provider refuses", async () => {
  const { data } = searchFiles(CLOUDS.azure, await modelFor(cloudFile("azure")))["main.tf.json"] ?? {};
  expect(Object.values((data as Resources).azurerm_resources ?? {}).map(({ type }) => type)).toEqual([
    "Microsoft.Compute/disks",
    "Microsoft.Network/loadBalancers",
    "Microsoft.Network/publicIPAddresses",
  ]);
});
