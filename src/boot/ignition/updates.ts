import type { IgnitionSystem } from "../../config/first-boot.ts";
import { type Os, usesIgnition } from "../../config/os.ts";
import { REBOOT_ANNOTATIONS } from "../../kube/drain/cordon.ts";
import { KUBELET_SEED, PATHS } from "../../render/paths.ts";
import { BALANCER_URL } from "../../render/ports.ts";
import { compactResource, inlineFile } from "./resource.ts";
import type { File, Fragment } from "./spec.ts";

const SCRIPT = "/etc/bootkeel-may-reboot";
const FLEET_LOCK = "127.0.0.1:6480";

// shellcheck disable=SC2086 # The paths are plain.
/** Succeeds once the controllers have drained this node. `fleetlock` gives the same answer to Zincati over HTTP. */
const mayReboot = (more: string): string => String.raw`#!/bin/sh
may_reboot() {
  boot=$(cat /proc/sys/kernel/random/boot_id)
  node=$(sed -n 's/.*--hostname-override=\([^ ]*\).*/\1/p' ${PATHS.units}/kubelet.service)
  cert=${PATHS.kubelet}/pki/kubelet-client-current.pem; key=$cert
  [ -e $cert ] || cert=${KUBELET_SEED.cert} key=${KUBELET_SEED.key}
  curl -fsS -m 20 --noproxy '*' --cacert ${PATHS.ca} --cert $cert --key $key -X PATCH \
    -H 'Content-Type: application/merge-patch+json' \
    -d '{"metadata":{"annotations":{"${REBOOT_ANNOTATIONS.wanted}":"'"$boot"'"${more}}}}' \
    "${BALANCER_URL}/api/v1/nodes/$node" | grep -q "\"${REBOOT_ANNOTATIONS.granted}\": *\"$boot\""
}
[ "$1" = fleetlock ] || { may_reboot; exit; }

read -r _ path _
length=0
while read -r name value && [ -n "$value" ]; do
  case $name in [Cc]ontent-[Ll]ength:) length=$(echo "$value" | tr -cd 0-9) ;; esac
done
head -c "$length" >/dev/null
status='200 OK' body='{}'
if [ "$path" != /v1/steady-state ] && ! { [ "$path" = /v1/pre-reboot ] && may_reboot; }; then
  status='423 Locked' body='{"kind":"not_drained","value":"the controllers have not let this node reboot yet"}'
fi
printf 'HTTP/1.1 %s\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n%s' "$status" "$body"
`;

const zincati = (settings: string) => inlineFile("/etc/zincati/config.d/90-bootkeel.toml", `[updates]\n${settings}\n`);
const updateEngine = (settings: string) => inlineFile("/etc/flatcar/update.conf", `REBOOT_STRATEGY=off\n${settings}`);

interface Updater {
  readonly off: File;
  readonly on: File;
  /** By name, the unit that sets off the question, and the service that asks it. */
  readonly units: Readonly<Record<string, string>>;
}

const UPDATERS: Readonly<Record<IgnitionSystem, Updater>> = {
  "fedora-coreos": {
    off: zincati("enabled = false"),
    on: zincati(`strategy = "fleet_lock"\n[updates.fleet_lock]\nbase_url = "http://${FLEET_LOCK}/"`),
    units: {
      "bootkeel-reboot.socket": `[Socket]\nListenStream=${FLEET_LOCK}\nAccept=yes\n[Install]\nWantedBy=sockets.target\n`,
      "bootkeel-reboot@.service": `[Unit]\nCollectMode=inactive-or-failed\n[Service]\nExecStart=/bin/sh ${SCRIPT} fleetlock\nStandardInput=socket\nStandardError=journal\nRuntimeMaxSec=60\n`,
    },
  },
  flatcar: {
    off: updateEngine("SERVER=disabled\n"),
    on: updateEngine(""),
    units: {
      "bootkeel-reboot.timer": "[Timer]\nOnCalendar=minutely\n[Install]\nWantedBy=timers.target\n",
      "bootkeel-reboot.service": `[Unit]\nConditionPathExists=/run/reboot-required\n[Service]\nType=oneshot\nExecCondition=/bin/sh ${SCRIPT}\nExecStart=systemctl --no-block reboot\n`,
    },
  },
};

/** Left to themselves, both systems reboot as soon as they have an update, and so may all do it at once. */
export function updatesConfig(os: Os): Fragment {
  if (!usesIgnition(os)) return {};
  const { off, on, units } = UPDATERS[os.name];
  if (os.updates === "off") return { storage: { files: [off] } };
  const text = mayReboot(os.updates === "auto" ? `,"${REBOOT_ANNOTATIONS.ifSpared}":"true"` : "");
  const script = { path: SCRIPT, mode: 0o755, overwrite: true, contents: compactResource(text) };
  const listed = Object.entries(units).map(([name, contents]) =>
    name.endsWith(".service") ? { name, contents } : { name, enabled: true, contents },
  );
  return { storage: { files: [script, on] }, systemd: { units: listed } };
}
