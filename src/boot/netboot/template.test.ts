import { expect, test } from "vitest";
import { renderTemplate } from "./template.ts";

const DATA = { name: "n1", keys: ["a", "b"], none: [], net: { dns: "d", port: 53 } };

test.for([
  ["{{.name}} {{ .net.port }}", "n1 53"],
  ["a  {{- .name -}}\n b{{/* note */}}", "an1b"],
  ["{{range .keys}}[{{.}}{{$.name}}]{{end}}", "[an1][bn1]"],
  ["{{ range $i, $key := .keys }}{{$i}}={{$key}};{{ end }}", "0=a;1=b;"],
  ["{{range .none}}x{{else}}empty{{end}}", "empty"],
  ['{{if index . "absent"}}x{{else if eq .name "n1"}}y{{else}}z{{end}}', "y"],
  ["{{with .net}}{{.dns}}{{end}}{{if not .none}}!{{end}}", "d!"],
] as const)("%s gives %s", ([template, text]) => {
  expect(renderTemplate(template, DATA)).toBe(text);
});

test.for([
  ["{{.absent}}", "needs absent"],
  ["{{.constructor}}", "needs constructor"],
  ['{{printf "%s" .name}}', "printf in"],
  ["{{.name | html}}", "is not supported"],
  ["{{if .name}}", "has no {{end}}"],
  ["{{end}}", "closes nothing"],
] as const)("%s is refused by name", ([template, message]) => {
  expect(() => renderTemplate(template, DATA)).toThrow(message);
});
