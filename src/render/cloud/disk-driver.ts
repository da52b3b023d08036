import { posix } from "node:path";
import type { JsonObject } from "../../base/json.ts";
import { CSI_SIDECARS } from "../../config/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { READ, rule } from "../addons/parts.ts";
import { clusterGrant, clusterObject, systemObject } from "../manifests/objects.ts";
import { PATHS } from "../paths.ts";
import { type CloudParts, SOCKET } from "./components.ts";
import { type Access, controllerDeployment, grants, workload } from "./pods.ts";

const STORAGE = "storage.k8s.io";
const SOCKET_MOUNT = { name: "socket", mountPath: posix.dirname(SOCKET) };
const ENDPOINT = `--endpoint=unix://${SOCKET}`;

type Driver = CloudParts["driver"] & { readonly image: string };

function sidecar(
  name: keyof typeof CSI_SIDECARS,
  args: readonly string[],
  mounts: readonly JsonObject[] = [],
): JsonObject {
  const image = `registry.k8s.io/sig-storage/csi-${name}:${CSI_SIDECARS[name]}`;
  return { name, image, args: [`--csi-address=${SOCKET}`, ...args], volumeMounts: [SOCKET_MOUNT, ...mounts] };
}

/** Every cloud's driver has the same shape: one controller that speaks to the cloud, and a pod on each Node that mounts. */
export function diskDriver(parts: Driver, access: Access, isDefault: boolean): KubeObject[] {
  const { name, container } = access;
  const shared = ["--leader-election", "--timeout=250s"];
  const volumeMounts = [SOCKET_MOUNT, ...container.volumeMounts];
  const containers = [
    { name: "driver", image: parts.image, args: [...parts.controller, ENDPOINT], env: container.env, volumeMounts },
    sidecar("provisioner", [...shared, "--default-fstype=ext4", "--extra-create-metadata"]),
    sidecar("attacher", shared),
    sidecar("resizer", [...shared, "--handle-volume-inuse-error=false"]),
  ];
  const storageClass = clusterObject(`${STORAGE}/v1`, "StorageClass", "cloud", {
    provisioner: parts.name,
    parameters: parts.parameters,
    volumeBindingMode: "WaitForFirstConsumer",
    allowVolumeExpansion: true,
  });
  const annotations = { "storageclass.kubernetes.io/is-default-class": String(isDefault) };
  return [
    clusterObject(`${STORAGE}/v1`, "CSIDriver", parts.name, { spec: { attachRequired: true } }),
    { ...storageClass, metadata: { ...storageClass.metadata, annotations } },
    ...grants(name, [
      rule("", "nodes", READ),
      rule("", "persistentvolumes", [...READ, "create", "patch", "delete"]),
      rule("", "persistentvolumeclaims persistentvolumeclaims/status", [...READ, "update", "patch"]),
      rule("", "events", ["list", "watch", "create", "patch", "update"]),
      rule(STORAGE, "storageclasses csinodes volumeattributesclasses", READ),
      rule(STORAGE, "volumeattachments volumeattachments/status", [...READ, "patch"]),
    ]),
    controllerDeployment(access, containers, [{ name: "socket", emptyDir: {} }]),
    ...onNodes(parts, access),
  ];
}

function onNodes({ name: driver, image, node, folders = [] }: Driver, access: Access): KubeObject[] {
  const name = `${access.name}-node`;
  const own = `${PATHS.kubelet}/plugins/${driver}`;
  const host = ["/dev", ...folders].map((path, index) => ({ name: `host-${index}`, path }));
  const nodeName = ["NODE_NAME", "CSI_NODE_NAME"].map((variable) => ({
    name: variable,
    valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } },
  }));
  return [
    systemObject("v1", "ServiceAccount", name, {}),
    ...clusterGrant(`bootkeel:${name}`, { kind: "ServiceAccount", name }, [
      rule("", "nodes", READ),
      rule(STORAGE, "csinodes volumeattachments", READ),
    ]),
    workload("DaemonSet", name, access.revision, {
      serviceAccountName: name,
      priorityClassName: "system-node-critical",
      tolerations: [{ operator: "Exists" }],
      containers: [
        {
          name: "driver",
          image,
          args: [...node, ENDPOINT],
          env: [...nodeName, ...access.settings.env],
          securityContext: { privileged: true },
          volumeMounts: [
            SOCKET_MOUNT,
            access.settings.mount,
            { name: "kubelet", mountPath: PATHS.kubelet, mountPropagation: "Bidirectional" },
            ...host.map((folder) => ({ name: folder.name, mountPath: folder.path })),
          ],
        },
        sidecar(
          "node-driver-registrar",
          [`--kubelet-registration-path=${own}/${posix.basename(SOCKET)}`],
          [{ name: "registry", mountPath: "/registration" }],
        ),
      ],
      volumes: [
        access.settings.volume,
        { name: "socket", hostPath: { path: own, type: "DirectoryOrCreate" } },
        { name: "kubelet", hostPath: { path: PATHS.kubelet } },
        { name: "registry", hostPath: { path: `${PATHS.kubelet}/plugins_registry` } },
        ...host.map(({ name, path }) => ({ name, hostPath: { path } })),
      ],
    }),
  ];
}
