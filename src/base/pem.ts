export function pem(label: string, bytes: Buffer): string {
  return `-----BEGIN ${label}-----\n${bytes.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}

/** Finds every block with one of these labels. Its groups are the label and the base64. */
export function pemPattern(...labels: readonly string[]): RegExp {
  return new RegExp(String.raw`-----BEGIN (${labels.join("|")})-----([^-]+)-----END \1-----`, "g");
}
