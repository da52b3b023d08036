import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { toYaml } from "../../base/yaml.ts";
import type { Addon } from "../../config/cluster.ts";
import { overlay } from "../../config/expand.ts";
import type { LoadedCluster, UserValues } from "../../config/loaded.ts";
import { resolvePath } from "../../config/values.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { type Templating, templateChart } from "../../release/addons/helm.ts";
import { sizeOf } from "../../release/cache.ts";
import { type Draft, refusal } from "../../render/addons/combine.ts";
import { badManifest, documentsIn, leavesOf, objectsOf, textAt } from "./documents.ts";

export interface ChartValues {
  readonly values: JsonObject;
  /** Texts that no error may quote. */
  readonly hidden?: readonly string[];
}

export async function valuesOf(loaded: LoadedCluster, values: UserValues, addon: Addon): Promise<ChartValues> {
  const paths = (addon.valuesFiles ?? []).map((path) => resolvePath(loaded, path));
  const files = await Promise.all(paths.map(async (path) => mappingIn(await textAt(path), path)));
  const secrets = addon.secretValues ? mappingIn(values.text(addon.secretValues), "secretValues") : {};
  return { values: [...files, addon.values ?? {}, secrets].reduce(overlay), hidden: leavesOf(secrets) };
}

function mappingIn(text: string, where: string): JsonObject {
  const [document = {}, ...more] = documentsIn(text, where);
  if (isJsonObject(document) && more.length === 0) return document;
  throw badManifest(where, "it is not one mapping of values", "Write it as `helm --values` takes it.");
}

/** Renders the chart twice, which shows what it makes up at random. */
export async function renderChart(
  addon: Pick<Draft, "name" | "where">,
  { values, hidden = [], ...chart }: ChartValues & Pick<Templating, "path" | "namespace" | "kubernetes">,
  signal: AbortSignal,
): Promise<readonly [KubeObject[], KubeObject[] | undefined]> {
  if ((await sizeOf(chart.path)) === undefined) {
    throw refusal(addon, "addon.bad-chart", `there is no chart at ${chart.path}`, {
      fix: "A relative path starts from the first cluster file's folder. A chart from a repository needs repo and version.",
    });
  }
  const render = async (): Promise<string> => {
    const result = await templateChart({ ...chart, release: addon.name, values: toYaml(values) }, signal);
    if (result.ok) return result.stdout;
    throw refusal(addon, "addon.bad-chart", "helm cannot render its chart", {
      evidence: result.lastLines.map((line) => hidden.reduce((text, each) => text.replaceAll(each, "[secret]"), line)),
      fix: "Correct the chart or its values. A chart that lacks its dependencies needs `helm dependency build`.",
    });
  };
  const where = `the chart of ${addon.name}`;
  const read = (text: string): KubeObject[] => objectsOf(documentsIn(text, where), where);
  const [first, second] = await Promise.all([render(), render()]);
  return [read(first), first === second ? undefined : read(second)];
}
