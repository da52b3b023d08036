import { PATHS } from "../../render/paths.ts";

/** Prints a digest of what `adopt` translates on a machine, so that an edit made afterwards is not lost unseen. */
export const KUBEADM_DIGEST = `cat ${PATHS.manifests}/* ${PATHS.kubeletConfig} ${PATHS.kubelet}/kubeadm-flags.env /etc/default/kubelet /etc/sysconfig/kubelet 2> /dev/null | sha256sum | cut -c 1-64`;
