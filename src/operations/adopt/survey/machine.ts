import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { Secret } from "../../../base/secret.ts";
import { assignments, quote } from "../../../base/shell.ts";
import { KUBEADM_DIGEST } from "../../../engine/adopt/kubeadm-machine.ts";
import { RECORD_PATH } from "../../../engine/machine/install-manifest.ts";
import { runChecked } from "../../../host/checked.ts";
import type { Host } from "../../../host/host.ts";
import { PATHS } from "../../../render/paths.ts";
import { FLEX_VOLUMES, kubeletOf } from "../kubeadm/kubelet.ts";
import { filesNamedBy } from "../kubeadm/static-pods.ts";
import FUNCTIONS from "./machine.sh?raw";
import type { MachineSurvey, SurveyedFile } from "./types.ts";

const PATIENCE_MS = 60_000;

/** Three round trips, since each file is named by what the one before has read. */
export async function surveyMachine(host: Pick<Host, "label" | "run">, signal: AbortSignal): Promise<MachineSurvey> {
  let output = "";
  const read = async (calls: readonly string[]): Promise<MachineSurvey> => {
    const script = [FUNCTIONS, ...calls].join("\n");
    output += await runChecked(host, script, "read its configuration", { signal, timeoutMs: PATIENCE_MS });
    return parseSurvey(host.label, output);
  };
  const show = (paths: readonly (string | undefined)[], how = "show_file"): string[] =>
    [...new Set(paths)].flatMap((path) => (path ? [`${how} ${quote(path)}`] : []));

  const settings = assignments({ record: RECORD_PATH, manifests: PATHS.manifests, flex_volumes: FLEX_VOLUMES });
  const first = await read([settings, `echo "digest $(\n${KUBEADM_DIGEST}\n)"`, "show_machine"]);
  const { flags } = kubeletOf(first);
  const second = await read([
    ...show([flags.config?.at(-1), ...filesNamedBy(first)]),
    ...show([flags["config-dir"]?.at(-1)], "show_drop_ins"),
  ]);
  return read(show([kubeletOf(second).clientCa]));
}

function parseSurvey(label: string, output: string): MachineSurvey {
  const lines = output.split("\n").map((line) => line.split(" "));
  const all = (kind: string): string[][] => lines.filter(([first]) => first === kind).map((line) => line.slice(1));
  const text = (encoded = ""): string => Buffer.from(encoded, "base64").toString();
  const words = (kind: string): string[] => text(all(kind)[0]?.[0]).split("\0").slice(0, -1);
  const files = all("file").flatMap(([path, content = "", mode = ""]): [string, SurveyedFile][] => {
    const bytes = Buffer.from(content, "base64");
    const file = { content: Secret.of(bytes.toString()), mode: `0${mode.padStart(3, "0").slice(-3)}` };
    return isUtf8(bytes) ? [[posix.normalize(text(path)), file]] : [];
  });
  return {
    label,
    hostname: text(all("hostname")[0]?.[0]).trim(),
    digest: all("digest")[0]?.join(" ").trim() ?? "",
    traits: all("trait").flat(),
    kubelet: words("kubelet"),
    kubeletVariables: words("variables").filter((name) => !all("kept").flat().includes(name)),
    kubeletDirectives: [...new Set(all("directive").flat())],
    files: Object.fromEntries(files),
  };
}
