/** Sliders for factors and menus for sites. Each only rewrites its span of the schedule's text. */

import type { ChangeSet } from "@codemirror/state";

import { element, fill } from "./dom";
import type { Control } from "./protocol";

export interface Editable {
  text(): string;
  rewrite(from: number, to: number, insert: string): void;
  sites(control: number): Promise<string[]>;
}

interface Row {
  root: HTMLElement;
  sync(): void;
}

export class Controls {
  readonly root = element("div", { role: "group", "aria-label": "Controls" });
  private controls: Control[] = [];
  private rows: Row[] = [];

  constructor(private readonly editable: Editable) {}

  /** Rows are kept while they stand for the same things, so that a drag or the focus survives. */
  show(controls: Control[]): void {
    const labels = (list: Control[]) => list.map(({ label }) => label).join();
    const isNew = labels(controls) !== labels(this.controls);
    this.controls = controls;
    if (isNew) {
      this.rows = controls.map(({ kind }, i) =>
        kind === "factor" ? this.slider(i) : this.menu(i),
      );
      fill(this.root, ...this.rows.map((row) => row.root));
    }
    for (const row of this.rows) row.sync();
  }

  follow(changes: ChangeSet): void {
    for (const control of this.controls) {
      [control.start, control.end] = [
        changes.mapPos(control.start),
        changes.mapPos(control.end, 1),
      ];
    }
  }

  private valueOf(index: number): string {
    const { start, end } = this.controls[index]!;
    return this.editable.text().slice(start, end);
  }

  private rewrite(index: number, value: string): void {
    const { start, end } = this.controls[index]!;
    this.editable.rewrite(start, end, value);
  }

  private slider(index: number): Row {
    const { label } = this.controls[index]!;
    const input = element("input", { type: "range", "aria-label": label });
    const shown = element("span");
    let choices: number[] = [];
    const sync = () => {
      const value = this.valueOf(index);
      if (!choices.includes(Number(value))) choices = this.controls[index]!.choices;
      input.max = String(choices.length - 1);
      input.value = String(choices.indexOf(Number(value)));
      input.ariaValueText = shown.textContent = value;
    };
    input.addEventListener("input", () => {
      this.rewrite(index, String(choices[input.valueAsNumber]));
      sync();
    });
    return { root: element("label", {}, element("span", {}, label), input, shown), sync };
  }

  private menu(index: number): Row {
    const { label } = this.controls[index]!;
    const select = element("select", { "aria-label": label });
    let listedFor: string | undefined;
    const list = (sites: string[]) => {
      const value = this.valueOf(index);
      const calls = sites.includes(value) ? sites : [value, ...sites];
      fill(select, ...calls.map((call) => new Option(call, call, false, call === value)));
    };
    // Each site is tried before it is offered, so that is done only for a menu about to be used.
    const load = async () => {
      const text = this.editable.text();
      if (listedFor === text) return;
      listedFor = text;
      const sites = await this.editable.sites(index).catch(() => []);
      if (text === this.editable.text()) list(sites);
    };
    const sync = () => {
      if (listedFor === this.editable.text()) return;
      if (select.matches(":focus")) void load();
      else list([]);
    };
    select.addEventListener("pointerenter", () => void load());
    select.addEventListener("focus", () => void load());
    select.addEventListener("change", () => this.rewrite(index, select.value));
    return { root: element("label", {}, element("span", {}, label), select), sync };
  }
}
