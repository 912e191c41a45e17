/** The run against the machine's limits: a sloping roof and a dot for each level of memory. */

import { element, svg } from "./dom";

/** As `halide_nb.cost.roofline.Roofline`. */
export interface Roofline {
  operations: number;
  seconds: number;
  peak_rate: number;
  cores: number;
  roofs: { name: string; bandwidth: number; bytes: number }[];
  summary: string;
}

const [WIDTH, HEIGHT] = [360, 210];
const [LEFT, RIGHT, TOP, BOTTOM] = [46, WIDTH - 12, 18, HEIGHT - 34];
const GIGA = 1e9;

const brief = (value: number) => String(Number(value.toPrecision(3)));

/** A logarithmic axis over the whole decades that cover some values. */
function axis(values: number[], from: number, to: number) {
  const low = Math.floor(Math.log10(Math.min(...values)));
  const high = Math.max(Math.ceil(Math.log10(Math.max(...values))), low + 1);
  return {
    least: 10 ** low,
    ticks: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    at: (value: number) => from + ((to - from) * (Math.log10(value) - low)) / (high - low),
  };
}

function chart({ operations, seconds, peak_rate: peak, cores, roofs, summary }: Roofline) {
  const rate = operations / seconds;
  const ridges = roofs.map(({ bandwidth }) => peak / bandwidth);
  const intensities = roofs.filter(({ bytes }) => bytes > 0).map(({ bytes }) => operations / bytes);
  const x = axis([...intensities, ...ridges.flatMap((at) => [at / 8, at * 2])], LEFT, RIGHT);
  const y = axis([rate, peak, peak / 10], BOTTOM, TOP);
  const text = (left: number, top: number, anchor: string, words: string) =>
    svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const level = (value: number, attributes = {}) =>
    svg("line", { x1: LEFT, x2: RIGHT, y1: y.at(value), y2: y.at(value), ...attributes });

  const series = roofs.map(({ name, bandwidth, bytes }, index) => {
    const start = Math.max(x.least, y.least / bandwidth);
    const corners = [x.at(start), y.at(start * bandwidth), x.at(peak / bandwidth), y.at(peak)];
    const [cx, cy] = [x.at(operations / bytes), y.at(rate)];
    const title = svg("title", {}, `${brief(operations / bytes)} operations a byte of ${name}`);
    return svg(
      "g",
      { class: `hnb-series hnb-series-${index}` },
      svg("polyline", { points: corners.join(" ") }),
      bytes > 0 && svg("circle", { cx, cy, r: 4 }, title),
      bytes > 0 && text(cx, cy + (index % 2 ? -7 : 15), "middle", name),
    );
  });
  const ridge = x.at(Math.min(...ridges));
  const upright = { transform: `translate(10 ${(TOP + BOTTOM) / 2}) rotate(-90)` };
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Roofline. ${summary}` },
    ...y.ticks.flatMap((tick) => [
      level(tick),
      text(LEFT - 4, y.at(tick) + 4, "end", brief(tick / GIGA)),
    ]),
    ...x.ticks.flatMap((tick) => [
      svg("line", { x1: x.at(tick), x2: x.at(tick), y1: TOP, y2: BOTTOM }),
      text(x.at(tick), BOTTOM + 14, "middle", brief(tick)),
    ]),
    text((LEFT + RIGHT) / 2, HEIGHT - 4, "middle", "operations a byte"),
    svg("g", upright, text(0, 0, "middle", "billion operations a second")),
    level(peak, { x1: ridge, class: "hnb-peak" }),
    text(RIGHT - 2, y.at(peak) - 4, "end", `peak of ${cores} core${cores > 1 ? "s" : ""}`),
    ...series,
  );
}

export function rooflinePlot(data: Roofline): HTMLElement {
  const keys = data.roofs.map(({ name, bandwidth }, index) =>
    element(
      "span",
      { class: `hnb-series hnb-series-${index}` },
      `${name} ${brief(bandwidth / GIGA)} GB/s`,
    ),
  );
  const isDrawn = data.operations > 0;
  return element(
    "figure",
    { class: "hnb-plot hnb-roofline" },
    isDrawn && chart(data),
    isDrawn && element("div", { class: "hnb-keys" }, ...keys),
    element("figcaption", {}, data.summary),
  );
}
