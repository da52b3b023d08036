/** A server block, a plugin in one, or a plugin's option. */
export interface Directive {
  readonly words: readonly string[];
  readonly body: readonly Directive[];
}

const TOKEN = /"(?:[^"\\]|\\.)*"|#.*|\n|[^\s]+/g;

/** Undefined if its braces do not pair up. Comments are dropped, and quotes are kept. */
export function parseCorefile(text: string): Directive[] | undefined {
  type Open = { readonly words: string[]; readonly body: Open[] };
  const top: Open = { words: [], body: [] };
  const path = [top];
  let line: Open | undefined;
  for (const token of text.match(TOKEN) ?? []) {
    const parent = path.at(-1);
    if (!parent) return undefined;
    if (token === "{") {
      const opened = line ?? parent.body.at(-1);
      if (!opened) return undefined;
      path.push(opened);
    } else if (token === "}") path.pop();
    else if (token !== "\n" && !token.startsWith("#")) {
      if (!line) parent.body.push({ words: [], body: [] });
      line = parent.body.at(-1);
      line?.words.push(token);
      continue;
    }
    line = undefined;
  }
  return path.length === 1 ? top.body : undefined;
}

export function corefileText(directives: readonly Directive[], depth = 0): string {
  const margin = "    ".repeat(depth);
  return directives
    .map(({ words, body }) => {
      const block = body.length > 0 ? ` {\n${corefileText(body, depth + 1)}${margin}}` : "";
      return `${margin}${words.join(" ")}${block}\n`;
    })
    .join("");
}
