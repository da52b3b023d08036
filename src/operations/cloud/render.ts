import { credentialsOf, type Pki } from "../../pki/pki.ts";
import { fileText } from "../../platforms/cloud/files.ts";
import { issuerFiles } from "../../platforms/cloud/issuer.ts";
import { desiredGroups, desiredInstances, modelWith } from "./desired.ts";
import type { CloudSession } from "./session.ts";

/** The whole infrastructure as the file asks for it, by file name. Of secrets it holds only pools' tokens. */
export async function infrastructureFiles(session: CloudSession, pki: Pki): Promise<[name: string, text: string][]> {
  const { infrastructure, releases, machines, task } = session;
  const instances = await desiredInstances(session);
  const groups = desiredGroups(session, pki, releases.describe().kubernetes, true);
  const model = await modelWith(session, { instances, groups });
  if (model.authorizedKey === "") {
    task.emit({
      type: "warning",
      message: "Nobody could log in to these machines: set machineDefaults.os.authorizedKeys.",
    });
  }
  if (machines.some(({ name }, index) => !infrastructure.outputs?.instances[name] && !instances[index]?.address)) {
    task.emit({
      type: "notice",
      message: "The cloud will choose some addresses. Until it has, machines/ holds placeholders for them.",
    });
  }
  const issuer = model.issuer ? issuerFiles(model.issuer, credentialsOf(pki).serviceAccount.publicKeys) : {};
  const published = Object.entries(issuer).map(([path, document]) => [`issuer/${path}`, document] as const);
  return [...Object.entries(infrastructure.files(model)), ...published].map(([name, document]) => [
    name,
    fileText(document),
  ]);
}
