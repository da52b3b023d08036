import { BadInput } from "../../base/errors.ts";
import { machineLabel } from "../../config/machine.ts";
import type { Session } from "../session/types.ts";

/** The state remembers it too, since two files in one folder may have one name and so one state. */
export function refuseProtected({ loaded, state }: Session): void {
  const { name, deletionProtection = state.record.deletionProtection } = loaded.cluster;
  if (!deletionProtection) return;
  throw new BadInput("destroy.protected", `the cluster ${name} has deletionProtection`, {
    where: loaded.locate(["deletionProtection"]),
    evidence: loaded.cluster.deletionProtection
      ? []
      : ["The file that was last applied had it, and this one does not say."],
    fix: "If you do mean to destroy it, write `deletionProtection: false` first.",
  });
}

/** Through another platform, `destroy` would find no machine and then delete their keys. */
export function refuseOtherFile({ loaded, state, machines, platform }: Session): void {
  const { fixed, installed, machines: recorded } = state.record;
  const { type } = loaded.cluster.platform;
  const madeOn = fixed?.["platform.type"] ?? type;
  const sharesMachine = recorded.some((old) => machines.some(({ address }) => address === old.address));
  if (madeOn === type && (sharesMachine || platform.ownsMachines || !installed)) return;
  const problem =
    madeOn === type ? "has none of this file's machines" : `was made on ${madeOn}, and this file says ${type}`;
  throw new BadInput("destroy.other-file", `the cluster in ${state.directory} ${problem}`, {
    where: loaded.locate(madeOn === type ? ["machines"] : ["platform", "type"]),
    evidence: recorded.map(machineLabel),
    fix: "Nothing was changed. Use the file that made it, or give this one another name. For a machine that has moved, keep its old address and put the new one in ssh.host.",
  });
}
