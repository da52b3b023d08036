import { BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import { withoutCredentials } from "../tools.ts";
import { shownUrl } from "./route.ts";

const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER/;
const OTHER_WAYS = "Where upstream is out of reach, set `kubernetes.mirrors` or `proxy`, or install from a bundle.";

/** Failures that a later attempt may not meet. */
export function isPassing(error: unknown): boolean {
  return hasCode(error, "release.stalled", "release.interrupted", "release.server-error");
}

/** Explains an error of the connection, as opposed to an answer from the server. */
export function connectionFailure(error: unknown, url: URL, proxy: URL | undefined, stallMs: number): BootkeelError {
  const code = error instanceof Error && "code" in error ? String(error.code) : "";
  const reason = withoutCredentials(messageOf(error).trim()) || code;
  const details = { where: shownUrl(url), evidence: proxy ? [`through the proxy ${proxy.origin}`] : [], cause: error };
  if (code === "UND_ERR_BODY_TIMEOUT" || code === "UND_ERR_HEADERS_TIMEOUT") {
    return new BootkeelError("release.stalled", `${url.host} sent nothing for ${stallMs / 1000} s`, {
      ...details,
      fix: "Run again: the download resumes where it stopped. If it stalls each time, check the proxy and the path's MTU.",
    });
  }
  if (UNTRUSTED.test(code)) {
    return new BootkeelError("release.untrusted", `the certificate of ${url.host} is not trusted: ${reason}`, {
      ...details,
      fix: "Give its CA under `registries.HOST.ca` or `machineDefaults.trustedCAs`, and use a name that the certificate holds.",
    });
  }
  if (proxy && /Proxy response \((\d+)\)|Proxy Authentication/.test(reason)) {
    return new BootkeelError("release.proxy-refused", `the proxy refused to reach ${url.host}: ${reason}`, {
      ...details,
      fix: `Check the proxy's user and password and that it allows ${url.host}, or list that host in \`proxy.noProxy\`.`,
    });
  }
  if (["UND_ERR_SOCKET", "ECONNRESET", "EPIPE", "EAI_AGAIN", "UND_ERR_RES_CONTENT_LENGTH_MISMATCH"].includes(code)) {
    return new BootkeelError("release.interrupted", `the connection to ${url.host} broke: ${reason}`, {
      ...details,
      fix: `Run again: downloads resume where they stopped. ${OTHER_WAYS}`,
    });
  }
  const target = proxy ? `the proxy ${proxy.host}` : url.host;
  return new BootkeelError("release.unreachable", `${target} cannot be reached from this computer: ${reason}`, {
    ...details,
    fix: `Check the address and this computer's network. ${OTHER_WAYS}`,
  });
}

export function statusFailure(status: number, url: string | URL): BootkeelError {
  const [where, { host }] = [shownUrl(url), new URL(url)];
  if (status === 404 || status === 410) {
    return new BootkeelError("release.not-found", `${host} does not have this file`, {
      where,
      fix: "Check that `kubernetes.version` was released, and that the mirror, if you use one, holds the file.",
    });
  }
  if (status === 401 || status === 403) {
    return new BootkeelError("release.denied", `${host} refused access (HTTP ${status})`, {
      where,
      fix: `Check the credentials: for a registry, \`pullSecret\` needs an entry for ${host} with the right to do this.`,
    });
  }
  const passing = status >= 500 || status === 429 || status === 408;
  return new BootkeelError(passing ? "release.server-error" : "release.bad-answer", `${host} answered HTTP ${status}`, {
    where,
    fix:
      status === 429
        ? "It limits how much you may fetch. Wait, log in with `pullSecret`, or use a mirror."
        : "Check the server and any proxy on the way to it, or try again later.",
  });
}

export function corruptDownload(url: string, expected: string, actual: string): BootkeelError {
  return new BootkeelError(
    "release.corrupt-download",
    "the download is corrupt: it does not match its pinned checksum",
    {
      where: shownUrl(url),
      evidence: [`expected ${expected}`, `received ${actual}`],
      fix: "It was discarded. Check the mirror's copy and any proxy that alters downloads, then run again.",
    },
  );
}
