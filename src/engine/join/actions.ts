import { quote, quoteAll } from "../../base/shell.ts";
import { runChecked } from "../../host/checked.ts";
import { ARTIFACT_CACHE, blobOf } from "../../render/join/artifact-cache.ts";
import type { CachedArtifact } from "../../render/machine-config.ts";
import type { MachineContext, MachineRun } from "../actions/context.ts";
import { deliver, staging, verified } from "../transfer/delivery.ts";

/** Gives a controller the archives that it serves to new workers, and removes those that it no longer needs. */
export async function cacheArtifacts(
  context: MachineContext<MachineRun>,
  add: readonly CachedArtifact[],
  remove: readonly string[],
): Promise<void> {
  const { desired, host, artifacts, task } = context;
  await deliver(context, add, async (item) => {
    const blob = await blobOf(artifacts, desired.addons?.images ?? [], item, task);
    const script = `${verified(blob, 'cat > "$stage/archive"')}
sync "$stage/archive"
mv -f "$stage/archive" ${ARTIFACT_CACHE}/${blob.sha256}
ln -sfn ${blob.sha256} ${quote(`${ARTIFACT_CACHE}/${item.id}`)}`;
    return { blob, staging: staging(ARTIFACT_CACHE, item.id), script, what: `store ${item.name} for new workers` };
  });
  if (remove.length === 0) return;
  // shellcheck disable=SC2044 # Their names are digests.
  const script = `set -eu; cd ${ARTIFACT_CACHE}; rm -f -- ${quoteAll(remove)}
for archive in $(find . -maxdepth 1 -type f -printf '%f\\n'); do
  [ -n "$(find . -maxdepth 1 -lname "$archive")" ] || rm -f -- "$archive"
done`;
  await runChecked(host, script, "remove what new workers no longer need", { signal: task.signal });
}
