import { dirname } from "node:path";
import { quote } from "../../src/base/shell.ts";
import type { Hosts } from "./hosts.ts";

const ADDRESS = "169.254.169.254";
const FOLDER = "/etc/stand-in-metadata";

const RESPONDER = String.raw`read -r _ path _
while read -r line && [ "$line" != "$(printf '\r')" ]; do :; done
case $path in */) path=$path.index ;; esac
if [ -f "${FOLDER}$path" ]; then printf 'HTTP/1.0 200 OK\r\n\r\n'; cat "${FOLDER}$path"; else printf 'HTTP/1.0 404 None\r\n\r\n'; fi`;

/** Gives a host a metadata service of its own, on its loopback, that answers with these texts by path. */
export async function serveMetadata(
  hosts: Hosts,
  name: string,
  answers: Readonly<Record<string, string>>,
): Promise<void> {
  const files = {
    ...Object.fromEntries(
      Object.entries(answers).map(([path, text]) => [FOLDER + path.replace(/\/$/, "/.index"), text]),
    ),
    [`${FOLDER}.sh`]: RESPONDER,
    "/etc/systemd/system/metadata.socket": `[Socket]\nListenStream=${ADDRESS}:80\nAccept=yes\n`,
    "/etc/systemd/system/metadata@.service": `[Service]\nExecStart=-/bin/sh ${FOLDER}.sh\nStandardInput=socket\n`,
  };
  const writes = Object.entries(files).map(
    ([path, text]) => `mkdir -p ${dirname(path)}; printf %s ${quote(text)} >${path}`,
  );
  await hosts.sh(
    name,
    `${writes.join("\n")}\nip address replace ${ADDRESS}/32 dev lo scope host\nsystemctl start metadata.socket`,
  );
}
