// Renews the Debian packages that the upstream source assembles keepalived from. apt checks Debian's signatures here,
// so that users need only the digests. Run `npm run pin:keepalived` on Debian, then check the version in table.ts.
import { writeFile } from "node:fs/promises";
import { quietTask } from "../src/base/events.ts";
import { IMAGE_RECIPES } from "../src/release/assemble/recipes.ts";
import { findDebianPins } from "../src/release/packages/debian.ts";
import { ARCHITECTURES } from "../src/release/release.ts";
import { snapshotUrl } from "../src/release/upstream/keepalived.ts";

const now = new Date();
const files: Record<string, string | undefined> = {};
for (const arch of ARCHITECTURES) {
  for (const pin of Object.values(
    await findDebianPins(IMAGE_RECIPES.keepalived.debian, arch, quietTask.signal),
  ).sort()) {
    const [path = "", digest] = pin.split(" ");
    files[snapshotUrl(path, now)] = digest;
  }
}
await writeFile("src/release/upstream/keepalived-packages.json", `${JSON.stringify(files, null, 2)}\n`);
