import { Command } from "./command.ts";

export const P256 = "ec -pkeyopt ec_paramgen_curve:P-256";

/** Has openssl write NAME.crt and NAME.key, as a user would. With a `parent`, it is an intermediate. */
export async function makeAuthority(cwd: string, name: string, key = P256, parent?: string): Promise<void> {
  const request = `req -x509 -days 3650 -nodes -newkey ${key} -subj /CN=${name} -addext keyUsage=critical,keyCertSign`;
  const issuer = parent ? ` -CA ${parent}.crt -CAkey ${parent}.key` : "";
  await new Command(`openssl ${request} -keyout ${name}.key -out ${name}.crt${issuer}`.split(" "), { cwd }).succeeds();
}

/** Its entry in `security.authorities`. */
export function ownAuthority(name: string) {
  return { cert: { file: `${name}.crt` }, key: { file: `${name}.key` } };
}
