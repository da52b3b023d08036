import { join } from "node:path";
import { condaPrograms } from "./conda.ts";
import type { Project } from "./project.ts";

const GATEWAY = "172.30.0.1";

/** The cluster file's `etcd.external`, for a sandbox with the default subnet. */
export const EXTERNAL_ETCD = {
  endpoints: [`https://${GATEWAY}:2379`],
  ca: { file: "etcd.crt" },
  cert: { file: "etcd.crt" },
  key: { file: "etcd.key" },
};

/** Makes the project's hosts, and starts an etcd on their gateway. Gives its data folder. */
export async function startExternalEtcd(project: Project): Promise<string> {
  const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=etcd -addext subjectAltName=IP:${GATEWAY}`;
  await project.spawn(`openssl ${request} -keyout etcd.key -out etcd.crt`.split(" ")).succeeds();
  await project.apply("--prepare-only");

  const [cert, key, data = ""] = ["etcd.crt", "etcd.key", "etcd-data"].map((name) => join(project.directory, name));
  const etcd = project.spawn(
    project.hosts.onNetwork([
      join(await condaPrograms("kubernetes-server=1.34.3", "etcd=3.4"), "etcd"),
      `--data-dir=${data}`,
      `--listen-client-urls=${EXTERNAL_ETCD.endpoints}`,
      `--advertise-client-urls=${EXTERNAL_ETCD.endpoints}`,
      `--cert-file=${cert}`,
      `--key-file=${key}`,
      `--trusted-ca-file=${cert}`,
      "--client-cert-auth",
    ]),
  );
  await etcd.prints(/ready to serve client requests/);
  return data;
}
