/** Plays the order in which a small region is computed, read and freed. */

import { button, element, fill } from "./dom";
import { colourOf, FREED, Grid, type GridData, READ, REPEATED, STORED } from "./grid";
import "./measured.css";
import type { Contents, Frame } from "./session";

/** As `halide_nb.cost.traversal.Traversal`. */
export interface Traversal {
  grids: GridData[];
  actions: {
    grid: number;
    reads: number[];
    description: string;
    frees: boolean;
    defines: boolean;
  }[];
  steps: number[][];
  notes: string[];
}

/** Steps a second. */
const SPEEDS = [3, 10, 30, 100, 300, 1000];
const LONGEST_SHOWING_SECONDS = 40;
// In pixels, as measured.css has them.
const [GAP, CAPTION, NARROWEST_GRID] = [8, 16, 64];
const LARGEST_SCALE = 24;

function legend(): HTMLElement {
  const key = (label: string, attributes: Record<string, string>) =>
    element("span", {}, element("i", attributes), label);
  const swatch = (label: string, point: number) => {
    const [red, green, blue, opacity] = colourOf(point);
    return key(label, { style: `background: rgb(${red} ${green} ${blue} / ${opacity! / 255})` });
  };
  return element(
    "div",
    { class: "hnb-keys" },
    key("storing", { class: "hnb-storing" }),
    key("reading", { class: "hnb-reading" }),
    swatch("stored (a colour for each task)", STORED),
    swatch("read since", STORED | READ),
    swatch("recomputed", STORED | READ | REPEATED),
    swatch("freed", STORED | FREED),
  );
}

class Player {
  readonly root: HTMLElement;
  private readonly grids: Grid[];
  private readonly stage = element("div", { class: "hnb-grids", tabindex: "0" });
  private readonly status = element("output", { "aria-live": "off" });
  private readonly play = button("Play", () => this.setPlaying(this.frame === undefined));
  private readonly slider = element("input", { type: "range", min: "0", "aria-label": "Step" });
  private readonly speed = element("select", { "aria-label": "Steps a second" });
  /** How many steps the grids have taken. */
  private done = 0;
  private frame: number | undefined;

  constructor(private readonly data: Traversal) {
    const count = data.steps.length;
    this.grids = data.grids.map((grid) => new Grid(grid));
    this.slider.max = String(count);
    this.slider.addEventListener("input", () => {
      this.setPlaying(false);
      this.seek(this.slider.valueAsNumber);
    });
    const usual = SPEEDS.find((speed) => count / speed <= LONGEST_SHOWING_SECONDS);
    fill(this.speed, ...SPEEDS.map((n) => element("option", { value: String(n) }, `${n}/s`)));
    this.speed.value = String(usual ?? SPEEDS.at(-1));
    fill(this.stage, ...this.grids.map((grid) => grid.root));
    this.root = element(
      "div",
      { class: "hnb-traversal" },
      element("div", { class: "hnb-form" }, this.play, this.slider, this.speed),
      this.status,
      this.stage,
      legend(),
      element("p", {}, data.notes.join(" ")),
    );
    new ResizeObserver(() => this.fit()).observe(this.stage);
    this.seek(0);
    this.setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  private setPlaying(isPlaying: boolean): void {
    if (this.frame !== undefined) cancelAnimationFrame(this.frame);
    this.frame = undefined;
    this.play.textContent = isPlaying ? "Pause" : "Play";
    if (!isPlaying) return;
    const count = this.data.steps.length;
    let position = this.done < count ? this.done : 0;
    let before: number | undefined;
    const advance = (now: number) => {
      position += ((now - (before ?? now)) / 1000) * Number(this.speed.value);
      before = now;
      this.seek(Math.min(Math.floor(position), count));
      if (this.done < count && this.root.isConnected) this.frame = requestAnimationFrame(advance);
      else this.setPlaying(false);
    };
    this.frame = requestAnimationFrame(advance);
  }

  /** A step's action and task, and each grid that it touches with its box: the stored one first. */
  private decode(index: number) {
    const [number, task = 0, ...ends] = this.data.steps[index]!;
    const action = this.data.actions[number!]!;
    const [stored, ...read] = [action.grid, ...action.reads].map((which) => {
      const grid = this.grids[which]!;
      return { grid, box: ends.splice(0, 2 * grid.data.extents.length) };
    });
    return { action, task, stored: stored!, read };
  }

  private seek(target: number): void {
    if (target < this.done) {
      for (const grid of this.grids) grid.reset();
      this.done = 0;
    }
    for (; this.done < target; this.done++) {
      const { action, task, stored, read } = this.decode(this.done);
      for (const { grid, box } of read) grid.read(box);
      if (action.frees) stored.grid.free();
      else stored.grid.store(stored.box, task, action.defines);
    }
    this.show();
  }

  private show(): void {
    for (const grid of this.grids) {
      grid.paint();
      grid.mark("store");
      grid.mark("read");
    }
    let words = `${this.done} / ${this.data.steps.length}`;
    if (this.done) {
      const { action, task, stored, read } = this.decode(this.done - 1);
      if (!action.frees) stored.grid.mark("store", stored.box);
      for (const { grid, box } of read) grid.mark("read", box);
      words += `: ${task ? `task ${task}, ` : ""}${action.description}`;
    }
    this.slider.value = String(this.done);
    this.status.textContent = this.slider.ariaValueText = words;
  }

  /** Gives all grids the largest scale at which they fit, or else a small one that scrolls. */
  private fit(): void {
    const { offsetWidth, offsetHeight } = this.stage;
    const heightAt = (scale: number) => {
      let [left, top, bottom] = [0, 0, 0];
      for (const grid of this.grids) {
        const [drawn, height] = grid.sizeAt(scale);
        const width = Math.max(drawn, NARROWEST_GRID);
        if (width > offsetWidth) return Infinity;
        if (left + width > offsetWidth) [left, top] = [0, bottom + GAP];
        left += width + GAP;
        bottom = Math.max(bottom, top + CAPTION + height);
      }
      return bottom;
    };
    const longest = Math.max(
      ...this.grids.map(({ width, height }) => (height > 1 ? Math.max(width, height) : 1)),
    );
    const least = Math.min(NARROWEST_GRID / longest, 1);
    let scale = LARGEST_SCALE;
    while (scale > least && heightAt(scale) > offsetHeight) scale *= 0.95;
    for (const grid of this.grids) grid.resize(scale);
  }
}

export function drawTraversal(data: Traversal, { body }: Frame): Contents {
  fill(body, new Player(data).root);
  return {};
}
