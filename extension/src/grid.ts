/** One Func's points during a traversal: what has become of each, and a picture of that. */

import { element } from "./dom";

/** As `halide_nb.cost.traversal.Grid`. */
export interface GridData {
  name: string;
  is_input: boolean;
  variables: string[];
  mins: number[];
  extents: number[];
  folds: number[];
}

/** A first and a last coordinate for each dimension. */
export type Box = number[];

// A point is a set of these, with its task's colour in the bits above them.
export const [STORED, READ, FREED, REPEATED] = [1, 2, 4, 8];
const TASK_SHIFT = 4;
const TASK_COLOURS = [
  [86, 180, 233],
  [0, 158, 115],
  [230, 190, 0],
];
const [REPEATED_COLOUR, GREY] = [
  [204, 80, 170],
  [128, 136, 148],
];
const LONGEST_SIDE = 2048;
const CHANNELS = 4;
const [THINNEST, LONGEST_ROW] = [8, 200]; // pixels

/** Red, green, blue and opacity. Nothing is opaque enough to need a colour for each theme. */
export function colourOf(point: number): number[] {
  const isHeld = point & STORED && !(point & FREED);
  const own = isHeld ? TASK_COLOURS[point >> TASK_SHIFT]! : GREY;
  const opacity = !point ? 0 : point & FREED ? 70 : isHeld && point & READ ? 240 : 140;
  return point & REPEATED ? [...REPEATED_COLOUR, Math.max(opacity, 140)] : [...own, opacity];
}

const PIXELS = new Uint32Array(
  new Uint8Array(
    Array.from({ length: TASK_COLOURS.length << TASK_SHIFT }, (_, point) => colourOf(point)).flat(),
  ).buffer,
);

export class Grid {
  readonly root: HTMLElement;
  readonly width: number;
  readonly height: number;
  /** The dimensions across and down. The picture shows the slice of the others last touched. */
  private readonly axes: number[];
  private readonly others: number[];
  private readonly canvas = element("canvas");
  private readonly slice = element("span");
  private readonly marks = {
    store: element("i", { class: "hnb-storing" }),
    read: element("i", { class: "hnb-reading" }),
  };
  private readonly planes = new Map<string, Uint8Array>();
  private held: Box[] = [];
  private shown: number[] = [];
  private isStale = true;

  constructor(readonly data: GridData) {
    const { name, extents, variables } = data;
    const dimensions = extents.map((_, d) => d);
    const isShort = (d: number) => Number(extents[d]! <= CHANNELS);
    const byUse = [...dimensions].sort((a, b) => isShort(a) - isShort(b));
    this.axes = byUse.slice(0, 2).sort((a, b) => a - b);
    this.others = dimensions.filter((d) => !this.axes.includes(d));
    [this.width = 1, this.height = 1] = this.axes.map((d) => Math.min(extents[d]!, LONGEST_SIDE));
    [this.canvas.width, this.canvas.height] = [this.width, this.height];
    const title = `${name}: ${extents.map((n, d) => `${n} in ${variables[d]}`).join(", ")}`;
    this.root = element(
      "figure",
      { class: "hnb-grid", title },
      element("figcaption", {}, element("b", {}, name), this.slice),
      element("div", {}, this.canvas, this.marks.read, this.marks.store),
    );
  }

  reset(): void {
    this.planes.clear();
    this.held = [];
    this.isStale = true;
  }

  store(box: Box, task: number, defines: boolean): void {
    const fresh = STORED | ((Math.max(task - 1, 0) % TASK_COLOURS.length) << TASK_SHIFT);
    this.data.folds.forEach((fold, d) => {
      for (const shift of fold ? [-fold, fold] : []) {
        this.release(box.map((end, i) => (i >> 1 === d ? end + shift : end)));
      }
    });
    this.change(box, (point) => fresh | (defines && point & STORED ? REPEATED : point & REPEATED));
    this.held.push(box);
    this.follow(box);
  }

  read(box: Box): void {
    this.change(box, (point) => point | READ);
    this.follow(box);
  }

  free(): void {
    for (const box of this.held.splice(0)) this.release(box);
  }

  /** Outlines the box of the step on show, or hides the outline. */
  mark(kind: "store" | "read", box?: Box): void {
    const mark = this.marks[kind];
    mark.hidden = !box;
    if (!box) return;
    const [left, right, top, bottom] = this.rectangle(box);
    mark.style.left = `${(100 * left) / this.width}%`;
    mark.style.top = `${(100 * top) / this.height}%`;
    mark.style.width = `${(100 * (right - left)) / this.width}%`;
    mark.style.height = `${(100 * (bottom - top)) / this.height}%`;
  }

  /** The picture's size in pixels. A single row, such as a look-up table, is squeezed to fit. */
  sizeAt(scale: number): [number, number] {
    const width = Math.min(this.width * scale, this.height > 1 ? Infinity : LONGEST_ROW);
    return [Math.max(width, THINNEST), Math.max(this.height * scale, THINNEST)];
  }

  resize(scale: number): void {
    const [width, height] = this.sizeAt(scale);
    this.canvas.style.width = `${width}px`;
    this.canvas.style.height = `${height}px`;
  }

  paint(): void {
    if (!this.isStale) return;
    this.isStale = false;
    const image = new ImageData(this.width, this.height);
    const pixels = new Uint32Array(image.data.buffer);
    this.planes.get(this.shown.join())?.forEach((point, i) => (pixels[i] = PIXELS[point]!));
    this.canvas.getContext("2d")!.putImageData(image, 0, 0);
    const { variables, mins } = this.data;
    const names = this.shown.map((at, i) => [
      variables[this.others[i]!],
      at + mins[this.others[i]!]!,
    ]);
    this.slice.textContent = names.map((pair) => ` ${pair.join("=")}`).join("");
  }

  private follow(box: Box): void {
    const within = (d: number, at = 0) => Math.min(Math.max(at, box[2 * d]!), box[2 * d + 1]!);
    this.shown = this.others.map((d, i) => within(d, this.shown[i]));
  }

  private release(box: Box): void {
    this.change(box, (point) => (point ? point | FREED : point));
  }

  /** Left, right, top and bottom, the second of each pair excluded. */
  private rectangle(box: Box): [number, number, number, number] {
    const [left = 0, right = 1, top = 0, bottom = 1] = this.axes.flatMap((d, i) =>
      [box[2 * d]!, box[2 * d + 1]! + 1].map((end) =>
        Math.min(Math.max(end, 0), i ? this.height : this.width),
      ),
    );
    return [left, right, top, bottom];
  }

  private change(box: Box, next: (point: number) => number): void {
    this.isStale = true;
    const [left, right, top, bottom] = this.rectangle(box);
    let slices: number[][] = [[]];
    for (const d of this.others) {
      const [first, last] = [box[2 * d]!, box[2 * d + 1]!];
      const along = Array.from({ length: last - first + 1 }, (_, i) => first + i);
      slices = slices.flatMap((slice) => along.map((at) => [...slice, at]));
    }
    for (const key of slices.map(String)) {
      const plane = this.planes.get(key) ?? new Uint8Array(this.width * this.height);
      this.planes.set(key, plane);
      for (let row = top * this.width; row < bottom * this.width; row += this.width) {
        for (let i = row + left; i < row + right; i++) plane[i] = next(plane[i]!);
      }
    }
  }
}
