import type { Labels, NamespaceFacts, Peer, PodFacts, Selector } from "./objects.ts";

/** Prepares a selector for many sets of labels. An operator that is unknown here selects nothing. */
export function matcher({ matchLabels = {}, matchExpressions = [] }: Selector = {}): (labels: Labels) => boolean {
  const exact = Object.entries(matchLabels);
  return (labels) =>
    exact.every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      const present = Object.hasOwn(labels, key);
      if (operator === "Exists" || operator === "DoesNotExist") return present === (operator === "Exists");
      const listed = present && values.includes(labels[key] as string);
      return operator === "In" ? listed : operator === "NotIn" && !listed;
    });
}

/** Gives the pods that a peer of a policy in `namespace` stands for. */
export type PeerFinder = (peer: Peer, namespace: string) => PodFacts[];

export function peerFinder(namespaces: readonly NamespaceFacts[], pods: readonly PodFacts[]): PeerFinder {
  const byNamespace = new Map<string, PodFacts[]>();
  for (const pod of pods) {
    const others = byNamespace.get(pod.namespace);
    if (others) others.push(pod);
    else byNamespace.set(pod.namespace, [pod]);
  }
  return ({ podSelector, namespaceSelector }, namespace) => {
    // Such a peer is written with fields of a later Kubernetes.
    if (!podSelector && !namespaceSelector) return [];
    const [podMatches, namespaceMatches] = [matcher(podSelector), matcher(namespaceSelector)];
    const names = namespaceSelector
      ? namespaces.filter(({ labels }) => namespaceMatches(labels)).map(({ name }) => name)
      : [namespace];
    return names.flatMap((name) => byNamespace.get(name)?.filter(({ labels }) => podMatches(labels)) ?? []);
  };
}
