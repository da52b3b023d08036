import { itemsOf } from "../../../config/settings/policy.ts";
import { etcdPeerUrl } from "../../../render/components/etcd.ts";
import { addressesOf } from "../kubeadm/nodes.ts";
import { fileIn, flagOf, hostPathOf, type StaticPod, staticPodOf } from "../kubeadm/static-pods.ts";
import type { Survey, SurveyedNode } from "../survey/types.ts";
import type { Copies } from "./copies.ts";
import { essential, type Findings, note, refusal } from "./findings.ts";

/** Bootkeel changes etcd's members to match the file, so each must be one of its control-plane nodes. */
export function* memberFindings({ members }: Survey, controllers: readonly SurveyedNode[]): Findings {
  const urlOf = ({ node }: SurveyedNode): string => etcdPeerUrl(addressesOf(node)[0] ?? "");
  for (const { id, name, peerURLs, isLearner } of members) {
    const where = `etcd member ${name || id}`;
    if (isLearner) yield refusal(where, "it is a learner", "Let its join finish, or remove it with etcdctl.");
    else if (!controllers.some((controller) => urlOf(controller) === peerURLs.join())) {
      const fix =
        "If its machine is gone, remove it with `etcdctl member remove`. If not, give that Node this address.";
      yield refusal(
        where,
        `it is at ${peerURLs.join(", ")}, which is no control-plane Node's address and port 2380`,
        fix,
      );
    }
  }
  if (members.length > 0) yield note("Each control-plane node keeps a week of daily backups in /var/backups/bootkeel.");
  for (const controller of controllers) {
    const isMember = members.some(({ peerURLs }) => peerURLs.includes(urlOf(controller)));
    if (members.length > 0 ? isMember && controller.etcdVersion : !controller.etcdVersion) continue;
    const message = "some control-plane nodes have an etcd member at their own address, and some do not";
    yield refusal(controller.machine.label, message, "Give every one of them a member first, or none.");
  }
}

/** What one control-plane node says about etcd. */
export function* etcdSettings(apiServer: StaticPod): Findings {
  const { machine } = apiServer;
  const member = staticPodOf(machine, "etcd");
  // Without it the API servers would find no object.
  const prefix = flagOf(apiServer, "etcd-prefix") ?? "/registry";
  if (prefix !== "/registry") yield essential("components.apiServer.flags.etcd-prefix", prefix);
  if (!member) {
    yield essential("etcd.external.endpoints", itemsOf(flagOf(apiServer, "etcd-servers") ?? "").sort());
    return;
  }
  const dataDir = hostPathOf(member, flagOf(member, "data-dir"));
  if (!dataDir || member.flags["wal-dir"] || member.flags["config-file"]) {
    const message = "its etcd does not keep all of its data in a --data-dir on the machine";
    yield refusal(machine.label, message, "Bootkeel gives etcd one folder. Move the data there, and use flags alone.");
  } else if (dataDir !== "/var/lib/etcd") yield essential("etcd.dataDir", dataDir);
}

/** One node's client certificate serves them all. */
export function* externalEtcdFiles(apiServer: StaticPod, copies: Copies): Findings {
  for (const [key, flag] of Object.entries({ ca: "etcd-cafile", cert: "etcd-certfile", key: "etcd-keyfile" })) {
    const file = fileIn(apiServer, flagOf(apiServer, flag));
    yield file
      ? essential(["etcd", "external", key], copies.add(`etcd-client.${key}`, file.content))
      : refusal(
          apiServer.machine.label,
          `its API server has no --${flag}`,
          "Bootkeel reaches etcd only by mutual TLS.",
        );
  }
  yield note("etcd is external, so its backups and the renewal of its client certificate stay with you.");
}
