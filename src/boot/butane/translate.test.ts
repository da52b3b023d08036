import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeEach, describe, expect, test, vi } from "vitest";
import { NO_REFERENCE, REFERENCE, textOfResource } from "../../../test/harness/boot-fixtures.ts";
import { toYaml } from "../../base/yaml.ts";
import type { Fragment } from "../ignition/spec.ts";
import { escapePath } from "./mounts.ts";
import { translate } from "./translate.ts";

const directory = mkdtempSync(join(tmpdir(), "butane-"));
mkdirSync(join(directory, "tree/deep"), { recursive: true });
for (const name of ["local-file3", "example.service", "example.conf", "tree/overridden-file", "tree/deep/run"]) {
  writeFileSync(join(directory, name), `# ${name}\n`);
}
chmodSync(join(directory, "tree/deep/run"), 0o700);
symlinkSync("deep/run", join(directory, "tree/link"));

beforeEach(() => void vi.stubEnv("PATH", directory));
afterAll(() => {
  vi.unstubAllEnvs();
  rmSync(directory, { recursive: true });
});

/** With every resource as its text. */
function readable(config: unknown): unknown {
  return JSON.parse(JSON.stringify(config), (_, value) =>
    value?.source?.startsWith("data:") ? textOfResource(value) : value,
  );
}

const read = (text: string): Promise<Fragment> => translate(text, { origin: "s.bu", directory });
const butane = (body: string, version = "1.5.0"): Promise<Fragment> =>
  read(`variant: fcos\nversion: ${version}\n${body}`);

describe("the public examples", () => {
  beforeEach(({ skip }) => skip(NO_REFERENCE !== false, String(NO_REFERENCE)));
  const example = (path: string): Promise<Fragment> => read(readFileSync(join(REFERENCE, path), "utf8"));
  const owned = { user: { id: 500 }, group: { id: 501 } };
  const mount = (name: string, ...lines: string[]): object => ({
    name,
    enabled: true,
    contents: expect.toSatisfy((text: string) => lines.every((line) => text.split("\n").includes(line))),
  });
  const volume = (name: string, label: string): object => ({
    path: `/var/lib/${name}_example`,
    device: `/dev/disk/by-id/dm-name-${name.replace("_", "-")}-example`,
    format: "ext4",
    label: `${label}-EXAMPLE`,
  });
  const OUTCOMES: Record<string, object | RegExp> = {
    "01": { passwd: { users: [{ name: "core", sshAuthorizedKeys: ["key1"] }] } },
    "03": {
      passwd: {
        users: [
          {
            name: "user1",
            sshAuthorizedKeys: ["key1"],
            passwordHash: expect.stringMatching(/^\$y\$/),
            homeDir: "/home/user1",
            noCreateHome: true,
            groups: ["wheel", "plugdev"],
            shell: "/bin/bash",
          },
        ],
      },
    },
    "05": { storage: { files: [{ path: "/opt/file", contents: "Hello, world!", mode: 0o644, ...owned }] } },
    "07": { storage: { files: [{ path: "/opt/file3", contents: "# local-file3\n", mode: 0o644 }] } },
    "08": {
      storage: {
        files: [
          { path: "/etc/files/overridden-file", contents: "# tree/overridden-file\n", mode: 0o600, ...owned },
          { path: "/etc/files/deep/run", contents: "# tree/deep/run\n", mode: 0o755 },
        ],
        links: [{ path: "/etc/files/link", target: "deep/run" }],
      },
    },
    "09": {
      storage: {
        disks: [{ device: "/dev/sdb", wipeTable: true, partitions: [{ number: 1, label: "var" }] }],
        filesystems: [
          { path: "/var", device: "/dev/disk/by-partlabel/var", format: "btrfs", wipeFilesystem: true, label: "var" },
        ],
      },
      systemd: {
        units: [
          mount(
            "var.mount",
            "Requires=systemd-fsck@dev-disk-by\\x2dpartlabel-var.service",
            "Where=/var",
            "What=/dev/disk/by-partlabel/var",
            "Type=btrfs",
            "RequiredBy=local-fs.target",
          ),
        ],
      },
    },
    "11": {
      storage: {
        luks: [
          { name: "static-key-example", device: "/dev/sdb", keyFile: expect.stringContaining("KEY-MATERIAL") },
          { name: "tpm-example", device: "/dev/sdc", clevis: { tpm2: true } },
          {
            name: "tang-example",
            device: "/dev/sdd",
            clevis: { tang: [{ url: "https://tang.example.com", thumbprint: expect.any(String) }] },
          },
        ],
        filesystems: [volume("static_key", "STATIC"), volume("tpm", "TPM"), volume("tang", "TANG")],
      },
      systemd: {
        units: [
          mount("var-lib-static_key_example.mount", "RequiredBy=local-fs.target"),
          mount("var-lib-tpm_example.mount", "RequiredBy=local-fs.target"),
          mount("var-lib-tang_example.mount", "Options=_netdev", "RequiredBy=remote-fs.target"),
        ],
      },
    },
    "12": /boot_device/,
    "14": /boot_device/,
    "18": /boot_device/,
    "19": /boot_device/,
    "20": {
      systemd: {
        units: [
          {
            name: "serial-getty@ttyS0.service",
            dropins: [{ name: "autologin.conf", contents: expect.stringMatching(/^\[Service\]\n.*%I \$TERM\n$/s) }],
          },
        ],
      },
    },
    "22": {
      systemd: {
        units: [
          { name: "example.service", contents: "# example.service\n" },
          { name: "rpm-ostreed.service", dropins: [{ name: "proxy.conf", contents: "# example.conf\n" }] },
        ],
      },
    },
    "23": /1\.8\.0-experimental/,
    "24": /grub/,
    "25": { ignition: { config: { merge: ['{"ignition": {"version": "3.5.0"}}'] } } },
    "27": { ignition: { config: { merge: [{ source: "https://example.com/sample.ign" }] } } },
  };

  test("each of Butane's is translated or refused by name", async () => {
    const names = readdirSync(join(REFERENCE, "butane"));
    expect(names).toHaveLength(Object.keys(OUTCOMES).length);
    for (const name of names) {
      const [outcome, result] = [OUTCOMES[name.replace(/\D/g, "")], example(`butane/${name}`)];
      if (outcome instanceof RegExp) await expect(result, name).rejects.toThrow(outcome);
      else expect(readable(await result), name).toEqual(outcome);
    }
  });

  test.for(["fedora-coreos", "flatcar", "flatcar-install"])(
    "Matchbox's %s becomes what Butane made of it",
    async (name) => {
      const { ignition: _, ...made } = JSON.parse(
        readFileSync(join(REFERENCE, `matchbox/ignition/${name}.ign`), "utf8"),
      );
      expect(readable(await example(`matchbox/ignition/${name}.yaml`))).toEqual(readable(made));
      expect(await example(`matchbox/ignition/${name}.ign`)).toEqual(made);
    },
  );
});

test("any text given inline arrives unchanged", async () => {
  const arrives = fc.asyncProperty(fc.string({ unit: "grapheme", maxLength: 600, size: "max" }), async (inline) => {
    const config = await butane(toYaml({ storage: { files: [{ path: "/a", contents: { inline } }] } }));
    expect(textOfResource(config.storage?.files?.[0]?.contents)).toBe(inline);
  });
  await fc.assert(arrives, { seed: 1, numRuns: 40 });
});

test("scalars are read by their key's type", async () => {
  const body = `storage: {disks: [{device: /dev/a, wipe_table: yes, partitions: [{label: 010, size_mib: 10}]}]}
kernel_arguments: {should_exist: [quiet]}
passwd: {users: [{name: a, ssh_authorized_keys: [k], ssh_authorized_keys_local: [example.conf]}]}`;
  expect(await butane(body)).toEqual({
    storage: { disks: [{ device: "/dev/a", wipeTable: true, partitions: [{ label: "010", sizeMiB: 10 }] }] },
    kernelArguments: { shouldExist: ["quiet"] },
    passwd: { users: [{ name: "a", sshAuthorizedKeys: ["k", "# example.conf"] }] },
  });
});

test.for([
  ["storage: {files: [{path: etc/a}]}", /storage\.files\[0\]\.path: must be an absolute path/],
  ["storage: {files: [{path: /a, contents: {local: ../secret}}]}", /leaves its folder/],
  ["storage: {files: [{path: /a, contents: {local: absent}}]}", /absent cannot be read/],
  ["storage: {files: [{path: /a, contents: {inline: a, source: 'data:,b'}}]}", /both source and inline/],
  ["storage: {files: [{path: /a, mode: 04755}]}", /needs Ignition 3\.6\.0/],
  ["storage: {files: [{path: /a, over_right: true}]}", /storage\.files\[0\]\.over_right/],
  ["storage: {trees: [{local: tree}], files: [{path: /overridden-file, contents: {inline: a}}]}", /given again/],
  ["storage: {filesystems: [{device: /dev/a, format: xfs, with_mount_unit: true}]}", /no path/],
  ["systemd: {units: [{name: a}]}", /kind of unit/],
  ["a: [", /neither JSON nor YAML/],
] as const)("%s is refused", async ([body, message]) => {
  await expect(butane(body)).rejects.toMatchObject({
    where: "s.bu",
    badInput: true,
    message: expect.stringMatching(message),
  });
});

test("Ignition 2 is refused by name", async () => {
  await expect(read('{"ignition": {"version": "2.2.0"}}')).rejects.toThrow("Ignition 2.2.0 is not supported");
});

test("what Bootkeel cannot translate goes to butane, whose refusal is passed on", async () => {
  const program = join(directory, "butane");
  writeFileSync(program, '#!/bin/sh\nread -r first; echo "$* read $first" >&2; exit 1\n', { mode: 0o755 });
  await expect(butane("grub: {users: [a]}")).rejects.toThrow(`--strict --files-dir ${directory} read variant: fcos`);
  await expect(butane("passwd: {users: [{name: a}]}")).resolves.toBeDefined();
  writeFileSync(program, `#!/bin/sh\necho '{"ignition":{"version":"3.4.0"},"passwd":{"users":[{"name":"b"}]}}'\n`);
  expect(await butane("grub: {users: [a]}")).toEqual({ passwd: { users: [{ name: "b" }] } });
  rmSync(program);
});

test("paths are escaped as systemd does it", () => {
  expect(["/", "/.a/b.c", "/var/a-b ü"].map(escapePath)).toEqual(["-", "\\x2ea-b.c", "var-a\\x2db\\x20\\xc3\\xbc"]);
});
