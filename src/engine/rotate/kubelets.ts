import { X509Certificate } from "node:crypto";
import { ignoring } from "../../base/errors.ts";
import { firstCertificate } from "../../pki/user-authority.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { type MachineContext, runOn, type WorkstationRun } from "../actions/context.ts";
import { awaitNone } from "../actions/waiting.ts";
import { authorityOf, stalled } from "./stage.ts";

/** Kubelets get these from the controller manager by themselves. Each file holds a key too. */
const SERVING = `${PATHS.kubelet}/pki/kubelet-server-current.pem`;
const CLIENT = `${PATHS.kubelet}/pki/kubelet-client-current.pem`;

/** A running kubelet keeps its certificate in memory, and asks for another when the rotation restarts it. */
export async function forgetServingCertificate(context: MachineContext): Promise<void> {
  await runOn(context, `rm -f ${SERVING}`, "remove the kubelet's certificate").catch(ignoring("host.unreachable"));
}

/**
 * Sees that the kubelet's own certificates are from the signing CAs. The plan has replaced them already, unless
 * a controller manager that was still on the old CA answered a kubelet's request.
 */
export function settleKubelet(context: MachineContext<WorkstationRun>): Promise<void> {
  const isFrom = (ca: "kubernetes" | "kubelet-serving", cert: string): boolean =>
    new X509Certificate(cert).verify(new X509Certificate(authorityOf(context, ca).signer.cert).publicKey);
  const script = `for file in ${SERVING} ${CLIENT}; do
  [ ! -e "$file" ] || sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file"; echo %
done`;
  const remaining = async (): Promise<string[]> => {
    const output = await runOn(context, script, "read the kubelet's certificates");
    const [serving, client] = output.split("%").map(firstCertificate);
    const old = [
      ...(serving && !isFrom("kubelet-serving", serving) ? [SERVING] : []),
      ...(client && !isFrom("kubernetes", client) ? [CLIENT] : []),
    ];
    const replace = `rm -f ${old.join(" ")} && systemctl restart ${UNITS.kubelet}`;
    if (old.length > 0) await runOn(context, replace, "replace the kubelet's certificates");
    return serving && old.length === 0 ? [] : [context.machine.name];
  };
  const advice = "See `kubectl get csr`, and the agent's log on the control-plane nodes.";
  return awaitNone(context, remaining, stalled(advice));
}
