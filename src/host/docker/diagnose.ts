import { BootkeelError } from "../../base/errors.ts";
import { lastLines } from "../checked.ts";

type Cause = readonly [pattern: RegExp, code: string, message: string, fix: string];

const CLIENT_FILES = "platform.docker.tls, DOCKER_CERT_PATH or your context";

/** In the order of trying. */
const CAUSES: readonly Cause[] = [
  [
    /context "[^"]*"(?::| does not exist)|context not found/i,
    "docker.no-context",
    "docker has no such context",
    "`docker context ls` lists them. Correct platform.docker.context or DOCKER_CONTEXT.",
  ],
  [
    /x509: certificate is (?:not )?valid for|cannot validate certificate for/,
    "docker.engine-certificate",
    "the engine's certificate is not for this name",
    "Reach the engine by a name in its certificate, or issue it one that has this name.",
  ],
  [
    /x509: certificate (?:signed by unknown|has expired)|failed to verify certificate/,
    "docker.engine-certificate",
    "the engine's certificate is not trusted",
    `Check that ${CLIENT_FILES} names the CA that signed it, and that it has not expired.`,
  ],
  [
    /remote error: tls:|tls: bad certificate|client authentication \(--tlsverify\)|HTTP request to an HTTPS server/,
    "docker.client-certificate",
    "the engine does not accept your client certificate",
    `Give ${CLIENT_FILES} a certificate that is in date, from the CA in the engine's --tlscacert.`,
  ],
  [
    /load X509 key pair|private key does not match|(?:read|load) CA cert|unable to resolve docker endpoint|\.pem: no such/i,
    "docker.tls-files",
    "docker cannot use the TLS files",
    `Check that ${CLIENT_FILES} names a CA, a certificate and that certificate's key, all readable PEM files.`,
  ],
  [
    /permission denied while trying to connect/i,
    "docker.socket-denied",
    "you may not use the engine's socket",
    "Join the group that owns it, usually docker, and log in again.",
  ],
  [
    /Permission denied \(|Host key verification failed/,
    "docker.login-refused",
    "ssh could not log in to the engine's host",
    "Make `ssh` reach it with no questions: accept its host key, and put your key in an agent.",
  ],
  [
    /cannot connect to (?:the docker|podman)|error during connect|failed to connect to the docker|daemon is not running|dial (?:tcp|unix)/i,
    "docker.engine-down",
    "the Docker engine does not answer",
    "Start it (Docker Desktop, `systemctl start docker` or `podman machine start`), or correct its address. `docker info` must work.",
  ],
];

/** Why `docker` did not get through to the engine, from what it printed. Nothing if the engine itself answered. */
export function connectionProblem(where: string, said: string): BootkeelError | undefined {
  // The engine's own complaint about a registry has the same words.
  if (said.includes("Error response from daemon") && !said.includes("HTTPS server")) return undefined;
  const cause = CAUSES.find(([pattern]) => pattern.test(said));
  return cause && new BootkeelError(cause[1], cause[2], { where, evidence: lastLines(said, 3), fix: cause[3] });
}

export function noClient(): BootkeelError {
  return new BootkeelError("docker.no-client", "there is no `docker` command on this computer", {
    fix: "Install Docker Desktop, or only the client (docker-cli). It works with Podman's engine too.",
  });
}
