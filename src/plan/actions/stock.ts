import pLimit from "p-limit";
import { quote, quoteAll } from "../../base/shell.ts";
import { runChecked } from "../../host/checked.ts";
import { blobOf, STOCK_DIRECTORY, type StockItem } from "../../render/boot/stock.ts";
import type { MachineContext } from "./context.ts";
import { send, staging, verified } from "./supply.ts";

const AT_ONCE = 3;

/** Gives a controller the archives that it serves to new workers, and removes those that it no longer needs. */
export async function keepStock(
  context: MachineContext,
  add: readonly StockItem[],
  remove: readonly string[],
): Promise<void> {
  const { desired, host, supply, task } = context;
  await pLimit(AT_ONCE).map(add, async (item) => {
    const blob = await blobOf(supply, desired.addons?.images ?? [], item, task);
    const script = `${staging(STOCK_DIRECTORY, item.id)}
${verified(blob, 'cat > "$stage/archive"')}
sync "$stage/archive"
mv -f "$stage/archive" ${STOCK_DIRECTORY}/${blob.sha256}
ln -sfn ${blob.sha256} ${quote(`${STOCK_DIRECTORY}/${item.id}`)}`;
    await send(context, script, blob, `store ${item.name} for new workers`);
  });
  if (remove.length === 0) return;
  const script = `set -eu; cd ${STOCK_DIRECTORY}; rm -f -- ${quoteAll(remove)}
for archive in $(find . -maxdepth 1 -type f -printf '%f\\n'); do
  [ -n "$(find . -maxdepth 1 -lname "$archive")" ] || rm -f -- "$archive"
done`;
  await runChecked(host, script, "remove what new workers no longer need", { signal: task.signal });
}
