import type { Hostable } from "../render/hosting.ts";

/** The moves between a controller's static pods and the control plane's DaemonSets. */
export type HostingAction =
  /** Its static pods start, and the DaemonSets' pods leave once those in `proving` serve. Without that, they are killed. */
  | { readonly kind: "unhost"; readonly proving?: readonly Hostable[] }
  /** The DaemonSets' pods start beside its static pods. */
  | { readonly kind: "host" }
  | { readonly kind: "awaitHosted" }
  | { readonly kind: "awaitRequiredPods" }
  /** Its static pods end, and their manifests are kept aside. */
  | { readonly kind: "park" }
  | { readonly kind: "dropCheckpoints" };
