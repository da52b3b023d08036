import pLimit from "p-limit";
import { BadInput, BootkeelError, onFailure } from "../../../base/errors.ts";
import { type Task, tracked } from "../../../base/events.ts";
import { allOf } from "../../../base/promises.ts";
import { FAN_OUT } from "../../../engine/observe/index.ts";
import type { Host } from "../../../host/host.ts";
import type { Node } from "../../../kube/types.ts";
import { throwAll } from "../../session/guards.ts";
import { authorityOf } from "../kubeadm/authorities.ts";
import { kubeletOf } from "../kubeadm/kubelet.ts";
import { addressesOf } from "../kubeadm/nodes.ts";
import { manifestPath, staticPodOf } from "../kubeadm/static-pods.ts";
import { surveyMachine } from "./machine.ts";
import { surveyObjects } from "./objects.ts";
import { type Reached, withApiServer, withEtcdMember } from "./servers.ts";
import type { Survey, SurveyedNode } from "./types.ts";

/** Reads the cluster of the control-plane node `first`, and changes nothing. `connect` reaches its other machines. */
export async function surveyCluster(
  first: Host,
  connect: (name: string, address: string) => Host,
  task: Task,
): Promise<Survey> {
  const reach = (host: Host): Promise<Reached> =>
    tracked(task, { id: `survey:${host.label}`, summary: `read ${host.label}` }, async () => {
      const machine = await surveyMachine(host, task.signal);
      if (machine.traits.includes("claimed")) throw alreadyOurs(host.label);
      return { host, machine };
    });
  const entry = await reach(first);
  if (!staticPodOf(entry.machine, "apiServer")) throw noControlPlane(first.label);
  const authority = authorityOf("kubernetes", [entry.machine], new Date());
  const { nodes, ...objects } = await withApiServer(entry, authority, surveyObjects);
  const { nodeName } = kubeletOf(entry.machine);
  const own = nodes.find(({ metadata }) => metadata.name === nodeName);
  if (!own) throw noNode(first.label, nodeName);

  const visit = async (node: Node): Promise<SurveyedNode> => {
    const [address] = addressesOf(node);
    if (!address) throw noAddress(node.metadata.name);
    const reached = node === own ? entry : await reach(connect(node.metadata.name, address));
    if (!staticPodOf(reached.machine, "apiServer")) return { node, machine: reached.machine };
    const [api, etcd] = await allOf([
      withApiServer(reached, authority, (client) => client.request<{ gitVersion: string }>("GET", "/version")),
      withEtcdMember(reached, (client) => client.status()),
    ]);
    return { node, machine: reached.machine, apiVersion: api.gitVersion, etcdVersion: etcd?.version };
  };
  const results = await pLimit(FAN_OUT).map([own, ...nodes.filter((node) => node !== own)], (node) =>
    visit(node).catch(onFailure((error) => error)),
  );
  task.signal.throwIfAborted();
  const failures = results.filter((result) => result instanceof BootkeelError);
  throwAll("adopt.refused", "machines cannot be read", failures.map(withWayOn));
  const members = await withEtcdMember(entry, (client) => client.members());
  return { ...objects, nodes: results as SurveyedNode[], members: members ?? [] };
}

function withWayOn(error: BootkeelError): BootkeelError {
  if (error.code !== "host.unreachable") return error;
  const fix =
    "Every Node must answer at its InternalIP. Bring it back, reach it with --jump or your ssh_config, " +
    "or, if it is gone for good, `kubectl delete node` it.";
  return new BootkeelError(error.code, error.message, { where: error.where, evidence: error.evidence, fix });
}

function alreadyOurs(where: string): BootkeelError {
  return new BadInput("adopt.already-managed", "Bootkeel already manages it, or has begun to take it over", {
    where,
    fix: "Use the cluster file that it has. If the state folder is lost, `bootkeel state rebuild` brings it back.",
  });
}

function noControlPlane(where: string): BootkeelError {
  return new BadInput("adopt.not-kubeadm", "it is not a control-plane node that kubeadm set up", {
    where,
    evidence: [`${manifestPath("apiServer")} is missing, or is not YAML`],
    fix: "Name one of those that `kubectl get nodes -l node-role.kubernetes.io/control-plane -o wide` lists.",
  });
}

function noNode(where: string, name: string): BootkeelError {
  return new BootkeelError("adopt.unhealthy", `the cluster has no Node named ${name}, which is this machine's name`, {
    where,
    fix: "Start its kubelet, with --hostname-override if its Node has another name.",
  });
}

function noAddress(where: string): BootkeelError {
  return new BootkeelError("adopt.unhealthy", "its Node has no InternalIP", {
    where,
    fix: "Give its kubelet --node-ip or, if the machine is gone for good, `kubectl delete node` it.",
  });
}
