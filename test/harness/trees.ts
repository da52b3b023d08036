import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import { FORGET_IDENTITY, SYSTEM } from "../../src/platforms/sandbox/base-tree.ts";
import { bootstrapScript } from "../../src/platforms/sandbox/debian-system.ts";
import { diskOf } from "../../src/platforms/sandbox/disk.ts";
import { buildLayer, cachedLayer } from "../../src/platforms/sandbox/layer.ts";
import type { Hosts } from "./hosts.ts";

/** The hosts' Debian system with more packages, whose services start as Debian has them. */
export async function treeWith(...packages: readonly string[]): Promise<string> {
  const system = { ...SYSTEM, packages: [...SYSTEM.packages, ...packages] };
  const tree = cachedLayer("debian-with", [system, FORGET_IDENTITY]);
  if (!existsSync(tree))
    await buildLayer(tree, `${await bootstrapScript(system)}\n${FORGET_IDENTITY}`, "build a system", quietTask);
  return tree;
}

/** Moves hosts on which nothing has been installed to another system. */
export async function changeTree(hosts: Hosts, names: readonly string[], tree: string): Promise<void> {
  await hosts.powerOff(...names);
  for (const name of names) {
    const link = join(diskOf(hosts.sandbox, name), "tree");
    rmSync(link);
    symlinkSync(tree, link);
    // The users of the first system would hide those that the second one's services run as.
    for (const file of ["passwd", "group", "shadow", "gshadow"]) {
      const own = join(diskOf(hosts.sandbox, name), "upper/etc", file);
      const added = readFileSync(own, "utf8").match(/^admin:.*\n/m)?.[0] ?? "";
      writeFileSync(own, readFileSync(join(tree, "etc", file), "utf8") + added);
    }
  }
  await hosts.powerOn(...names);
}
