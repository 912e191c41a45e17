/** The measured time beside the previous one, the check, the history and the latest error. */

import { button, element, fill, press } from "./dom";
import type { State, Summary } from "./protocol";

const CHECK_SYMBOLS = { pending: "…", passed: "✓", failed: "✗", unchecked: "?" };

export class Header {
  private readonly error = element("div", { class: "hnb-error", role: "alert" });
  private readonly result = element("div", { class: "hnb-result", role: "status" });
  private readonly history = element("div", {
    class: "hnb-history",
    role: "group",
    "aria-label": "Versions",
  });
  readonly root = element(
    "div",
    {},
    this.error,
    element("div", { class: "hnb-header" }, this.result, this.history),
  );
  private bars: HTMLElement[] = [];

  constructor(private readonly pick: (version: number) => void) {}

  show(state: State, version: number): void {
    const summary = state.versions[version]!;
    const newest = state.versions.length - 1;
    const kept = element("p", {}, `Version ${newest}, the last that worked, is still in place.`);
    fill(this.error, state.error && element("pre", {}, state.error), state.error && kept);
    fill(this.result, headline(summary), facts(state, summary));
    // The same buttons stay while the reader moves among them, so that they keep the focus.
    if (this.bars.length !== state.versions.length) this.drawHistory(state.versions);
    press(this.bars, version);
  }

  private drawHistory(versions: Summary[]): void {
    const logs = versions.map(({ seconds }) => Math.log2(seconds));
    const floor = Math.min(...logs) - 1;
    const span = Math.max(...logs) - floor;
    this.bars = versions.map(({ number, time }, i) => {
      const label = `Version ${number}: ${time}`;
      const bar = element("span", { style: `height: ${4 + (26 * (logs[i]! - floor)) / span}px` });
      const choice = button(bar, () => this.pick(number), { title: label, "aria-label": label });
      choice.append(String(number));
      return choice;
    });
    // The row runs from the right, so that the newest stay in view when it overflows.
    fill(this.history, element("div", {}, ...this.bars));
  }
}

function headline({ time, timing, comparison, check }: Summary): HTMLElement {
  return element(
    "div",
    { class: "hnb-headline" },
    element("strong", { class: "hnb-time", title: timing }, time),
    comparison && element("span", { class: `hnb-chip hnb-${comparison.verdict}` }, comparison.text),
    comparison && element("span", { class: "hnb-previous" }, comparison.previous),
    element(
      "span",
      { class: `hnb-check hnb-${check.state}`, title: check.detail },
      `${CHECK_SYMBOLS[check.state]} ${check.label}`,
    ),
  );
}

function facts({ title, subtitle }: State, summary: Summary): HTMLElement {
  const { number, timing, compilation, check } = summary;
  const isDoubtful = check.state === "failed" || check.state === "unchecked";
  return element(
    "div",
    { class: "hnb-facts" },
    element("b", {}, `${title}, version ${number}`),
    ["", subtitle, timing, compilation].join(" · "),
    isDoubtful && element("div", { class: `hnb-${check.state}` }, check.detail),
  );
}
