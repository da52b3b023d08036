import { writeFilesScript } from "../../../src/platforms/sandbox/layer.ts";

const KUBELET_UNIT = `[Unit]
Description=kubelet: The Kubernetes Node Agent
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec=10

[Install]
WantedBy=multi-user.target
`;

const KUBEADM_DROP_IN = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;

/** What each of pkgs.k8s.io's packages holds besides the program of its name. */
const PACKAGES: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  kubelet: {
    "/usr/lib/systemd/system/kubelet.service": KUBELET_UNIT,
    "/etc/default/kubelet": "KUBELET_EXTRA_ARGS=\n",
    "/etc/kubernetes/manifests/.kubelet-keep": "",
    "/var/lib/kubelet/.kubelet-keep": "",
    "/DEBIAN/conffiles": "/etc/default/kubelet\n",
    "/DEBIAN/postinst": "#!/bin/sh\nsystemctl preset kubelet.service || true\n",
  },
  kubeadm: { "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": KUBEADM_DROP_IN },
  kubectl: {},
};

/** Packs the kubelet, kubeadm and kubectl in the folder `programs` as upstream does, and installs them with dpkg. */
export function installPackagesScript(programs: string, version: string): string {
  const builds = Object.entries(PACKAGES).map(([name, files]) => {
    const control = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: Tests\nDescription: ${name}\n`;
    return `mkdir "$work/${name}"; cd "$work/${name}"
      ${writeFilesScript({ ...files, "/DEBIAN/control": control })}
      find DEBIAN -name postinst -exec chmod 755 {} +
      install -D ${programs}/${name} usr/bin/${name}
      dpkg-deb -Znone --build . ../${name}.deb`;
  });
  return `work=$(mktemp -d)\n${builds.join("\n")}\ncd /; dpkg --install "$work"/*.deb; rm -r "$work"`;
}
