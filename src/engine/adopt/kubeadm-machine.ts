import type { ComponentName } from "../../render/machine-config.ts";
import { PATHS } from "../../render/paths.ts";
import { KUBEADM_COPY, RECORD_PATH } from "../machine/install-manifest.ts";
import { tagged } from "../machine/scripts.ts";

/** What a machine that kubeadm set up says of that. */
export interface KubeadmFacts {
  /** The components that still run as kubeadm started them. */
  readonly running: readonly string[];
  /** Until the machine is claimed: see `KUBEADM_DIGEST`. */
  readonly digest?: string;
  /** Until the machine is claimed: the digests of its files where Bootkeel writes, by path. */
  readonly files: Readonly<Record<string, string>>;
  /** Once it is claimed: kubeadm's files that no longer match their copies. */
  readonly changed: readonly string[];
}

export const KUBEADM_COMPONENTS: readonly ComponentName[] = [
  "kubelet",
  "etcd",
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
];

const FLAGS = `${PATHS.kubelet}/kubeadm-flags.env`;

/** Such as the encryption keys, which can change while the manifests stay as they are. */
const NAMED_FILES = `$(sed -En 's/^[ -]*--[a-z-]*(file|config)=(\\/[^ ]*)$/\\2/p' ${PATHS.manifests}/kube-apiserver.yaml 2> /dev/null)`;

/** Prints a digest of what `adopt` translates on a machine, so that an edit made afterwards is not lost unseen. */
export const KUBEADM_DIGEST = `cat ${PATHS.manifests}/* ${NAMED_FILES} ${PATHS.kubeletConfig} ${FLAGS} /etc/default/kubelet /etc/sysconfig/kubelet 2> /dev/null | sha256sum | cut -c 1-64`;

/** A section of the script that observes. It needs `MARKED_FUNCTION`. */
export const KUBEADM_SECTION = `if [ -e ${RECORD_PATH} ] && [ -d ${KUBEADM_COPY} ]; then
  echo '@kubeadm'; kubeadms | sed 's/^[0-9]*/runs/'
  sha256sum -c --quiet ${KUBEADM_COPY}/sums 2> /dev/null | sed -n 's/^\\(.*\\): FAILED.*/changed \\1/p'
elif [ ! -e ${RECORD_PATH} ] && [ -e ${FLAGS} ]; then
  echo '@kubeadm'; kubeadms | sed 's/^[0-9]*/runs/'
  echo "digest $(${KUBEADM_DIGEST})"
  find ${PATHS.kubernetes} ${PATHS.kubeletConfig} -type f -size -64k -exec sha256sum {} + 2> /dev/null | sed 's/^/file /'
fi`;

export function parseKubeadmFacts(section: string): KubeadmFacts {
  return {
    running: tagged(section, "runs").map((marker) => marker.split(":")[0] ?? ""),
    digest: tagged(section, "digest")[0],
    files: Object.fromEntries(tagged(section, "file").map((line) => [line.slice(66), line.slice(0, 64)])),
    changed: tagged(section, "changed"),
  };
}
