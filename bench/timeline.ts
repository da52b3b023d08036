import type { Contest } from "./cluster/contest.ts";
import type { Span } from "./cluster/installer.ts";
import type { Shape } from "./cluster/rig.ts";
import type { Mark, Trial } from "./cluster/trial.ts";

const WIDTH = 920;
const LEFT = 70;
const RIGHT = 30;
const ROW = 20;
const CHARACTER = 5.6;

const MARKS: Readonly<Record<Mark["kind"], { readonly colour: string; readonly meaning: string }>> = {
  etcd: { colour: "#8250df", meaning: "every etcd member votes" },
  api: { colour: "#d4760a", meaning: "API server ready" },
  node: { colour: "#1a7f37", meaning: "Node Ready" },
  dns: { colour: "#cf222e", meaning: "cluster DNS answers" },
};

export interface Panel {
  readonly shape: Shape;
  readonly contest: Contest;
}

type Scale = (seconds: number) => number;

function text(x: number, y: number, content: string, attributes = ""): string {
  const escaped = content.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`;
}

function line(x: number, top: number, bottom: number, attributes: string): string {
  return `<path d="M${x} ${top}V${bottom}" ${attributes}/>`;
}

function dot(x: number, y: number, kind: Mark["kind"]): string {
  return `<circle cx="${x}" cy="${y}" r="4" fill="${MARKS[kind].colour}" stroke="#fff"/>`;
}

function bar({ label, machine, start, end, critical }: Span, y: number, x: Scale): string {
  const width = Math.max(1, x(end) - x(start));
  const name = label.split(/[:/]/).find((word) => word !== machine) ?? label;
  const box = `<rect x="${x(start)}" y="${y}" width="${width}" height="${ROW - 4}" fill="${critical ? "#8fbcf0" : "#d5dde6"}" stroke="#fff"/>`;
  return width > name.length * CHARACTER + 4 ? box + text(x(start) + 3, y + 12, name, 'font-size="10"') : box;
}

/** A row for each machine, and one for what belongs to the whole cluster. */
function run(title: string, rows: readonly string[], trial: Trial, top: number, x: Scale): string[] {
  const rowOf = (machine = "cluster"): number => top + ROW * (1 + rows.indexOf(machine));
  const longestFirst = trial.spans.toSorted((a, b) => b.end - b.start - (a.end - a.start));
  return [
    text(10, top + 12, `${title}: ${trial.seconds.toFixed(1)} s`, 'font-weight="bold"'),
    ...rows.map((row) => text(LEFT - 8, rowOf(row) + 12, row, 'text-anchor="end" fill="#59636e"')),
    ...longestFirst.map((span) => bar(span, rowOf(span.machine), x)),
    line(x(trial.seconds), top + ROW - 4, top + ROW * (rows.length + 1), 'stroke="#1f2328" stroke-width="1.5"'),
    ...trial.marks.map(({ kind, machine, at }) => dot(x(at), rowOf(machine) + (kind === "api" ? 2 : ROW - 6), kind)),
  ];
}

/** Both installers' median runs on one time axis: their steps as bars, and what the observer saw as dots. */
export function timelineSvg(panels: readonly Panel[]): string {
  const sides = panels.flatMap(({ shape, contest }) => [
    { shape, title: `kubeadm, ${shape.title}`, trial: contest.kubeadm.medianRun },
    { shape, title: `Bootkeel, ${shape.title}`, trial: contest.bootkeel.medianRun },
  ]);
  const longest = Math.max(...sides.flatMap(({ trial }) => [trial.seconds, trial.returned]));
  const step = 5 * Math.ceil(longest / 60);
  const x: Scale = (seconds) => Math.round(LEFT + (seconds / longest) * (WIDTH - LEFT - RIGHT));

  let bottom = 34;
  const runs = sides.flatMap(({ shape, title, trial }) => {
    const rows = [...shape.controllers, ...shape.workers, "cluster"];
    const top = bottom;
    bottom += ROW * (rows.length + 1.5);
    return run(title, rows, trial, top, x);
  });
  const axis = Array.from({ length: Math.floor(longest / step) + 1 }, (_, index) => index * step).flatMap((seconds) => [
    line(x(seconds), 34, bottom, 'stroke="#eaeef2"'),
    text(x(seconds), bottom + 14, `${seconds} s`, 'text-anchor="middle" fill="#59636e"'),
  ]);
  const legend = (Object.keys(MARKS) as Mark["kind"][]).flatMap((kind, index) => [
    dot(16 + index * 180, 14, kind),
    text(26 + index * 180, 18, MARKS[kind].meaning),
  ]);
  const height = bottom + 24;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="12" fill="#1f2328">`,
    "<title>kubeadm's and Bootkeel's installs, second by second</title>",
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    ...axis,
    ...legend,
    bar({ label: "Bootkeel's critical path", start: 740, end: 890, critical: true }, 6, (position) => position),
    ...runs,
    "</svg>\n",
  ].join("\n");
}
