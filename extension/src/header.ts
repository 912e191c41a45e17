/** The measured time beside another version's, the check, the history and the latest error. */

import { button, element, fill, press } from "./dom";
import { logScale } from "./history";
import { OpinionButton } from "./opinion";
import type { Comparison, Summary } from "./protocol";
import { foreignMark } from "./saved";
import type { Session } from "./session";

const CHECK_SYMBOLS = { pending: "…", passed: "✓", failed: "✗", unchecked: "?" };

/** Kernels and copies as one bar, with its key. */
function drawDeviceTime(parts: NonNullable<Summary["deviceTime"]>): HTMLElement {
  const total = parts.reduce((sum, { seconds }) => sum + seconds, 0);
  const bars = parts.map(({ seconds }) =>
    element("i", { style: `width: ${(100 * seconds) / total}%` }),
  );
  const key = parts.map(({ label, time, detail }) =>
    element("span", { title: detail }, element("i"), `${label} `, element("b", {}, time)),
  );
  const attributes = { class: "hnb-device-time", role: "group", "aria-label": "Device time" };
  return element("div", attributes, element("div", {}, ...bars), element("p", {}, ...key));
}

export class Header {
  private readonly error = element("div", { class: "hnb-error", role: "alert" });
  private readonly time = element("strong", { class: "hnb-time" });
  private readonly verdict = element("span");
  private readonly rival = element("select", { "aria-label": "Version to compare with" });
  private readonly rivalTime = element("span");
  private readonly against = element("span", { class: "hnb-previous" });
  private readonly check = element("span");
  private readonly opinion = element("span", { class: "hnb-opinion" });
  private readonly facts = element("div", { class: "hnb-facts" });
  private readonly bars = element("div");
  readonly root = element(
    "div",
    {},
    this.error,
    element(
      "div",
      { class: "hnb-header" },
      element(
        "div",
        { class: "hnb-result", role: "status" },
        element(
          "div",
          { class: "hnb-headline" },
          this.time,
          this.verdict,
          this.against,
          this.check,
          this.opinion,
        ),
        this.facts,
      ),
      // The row runs from the right, so that the newest stay in view when it overflows.
      element("div", { class: "hnb-history", role: "group", "aria-label": "Versions" }, this.bars),
    ),
  );
  private readonly opinionButton: OpinionButton;
  private compared = "";

  constructor(private readonly session: Session) {
    this.opinionButton = new OpinionButton(this.opinion, session);
    fill(this.against, "vs ", this.rival, this.rivalTime);
    this.rival.addEventListener("change", () => {
      const base = Number(this.rival.value);
      session.pick(session.version, base === session.version - 1 ? undefined : base);
    });
  }

  update(): void {
    const { title, subtitle, versions, error, targetLabels = {} } = this.session.host.state();
    const own = versions[this.session.version];
    const summary = this.session.summary ?? own;
    const { untimedTarget, view } = this.session;
    this.against.hidden = versions.length < 2 || view.target !== undefined || !own?.isCompiled;
    this.check.hidden = untimedTarget !== undefined || !own?.isCompiled;
    if (!own || !summary) {
      fill(this.time, title);
      fill(this.facts, subtitle);
      return;
    }
    const kept = `Version ${versions.length - 1}, the last that worked, is still in place.`;
    fill(this.error, error && element("pre", {}, error), error && element("p", {}, kept));
    const { number, name, notes = [] } = own;
    const { check, timing, compilation, warnings, missingDevice, deviceTime } = summary;
    const isDoubtful = !untimedTarget && (check.state === "failed" || check.state === "unchecked");
    const shownTarget = targetLabels[untimedTarget ?? ""] ?? untimedTarget;
    const measures = compilation ? [timing, compilation] : [];
    const notRun = `compiled for ${shownTarget}, and neither run nor checked`;
    fill(this.time, untimedTarget ? "not timed" : summary.time);
    fill(this.check, `${CHECK_SYMBOLS[check.state]} ${check.label}`);
    [this.check.className, this.check.title] = [`hnb-check hnb-${check.state}`, check.detail];
    fill(
      this.facts,
      element("b", {}, `${title}, version ${number}${name && ` (${name})`}`),
      ["", ...(untimedTarget ? [notRun] : [subtitle, ...measures])].join(" · "),
      ...notes.flatMap((note) => [" · ", element("b", {}, note)]),
      summary.foreignTimings.length > 0 &&
        element("div", {}, "Saved, and not compared: ", ...summary.foreignTimings.map(foreignMark)),
      !untimedTarget && deviceTime && drawDeviceTime(deviceTime),
      ...[isDoubtful && !summary.obstacle && check.detail, missingDevice, ...warnings].map(
        (text) => text && element("div", { class: "hnb-failed" }, text),
      ),
    );
    this.opinionButton.update();
    this.drawBars(versions);
    this.compare(summary, versions);
  }

  private compare(summary: Summary, versions: Summary[]): void {
    const { host, version, view, untimedTarget } = this.session;
    const { base } = view;
    const chosen = base ?? Math.max(version - 1, 0);
    this.rival.disabled = !host.kernel;
    fill(
      this.rival,
      ...versions.map(
        ({ number, name }) =>
          new Option(name || `version ${number}`, `${number}`, false, number === chosen),
      ),
    );
    const isFresh = base !== undefined && summary.isSettled && !untimedTarget && !view.target;
    const key = isFresh ? `${version}/${base}` : "";
    if (key && key === this.compared) return;
    this.compared = key;
    if (untimedTarget || view.target || summary.obstacle) return this.showComparison(null);
    if (!key) return this.showComparison(summary.isSettled ? summary.comparison : "timing…");
    this.showComparison("timing…");
    host.fetch<Comparison>(version, "comparison", { base }).then(
      (comparison) => key === this.compared && this.showComparison(comparison),
      ({ message }: Error) => key === this.compared && this.showComparison(message),
    );
  }

  private showComparison(outcome: Comparison | string | null): void {
    const comparison = typeof outcome === "string" ? null : outcome;
    this.verdict.hidden = !outcome;
    this.verdict.className = `hnb-chip hnb-${comparison?.verdict ?? "pending"}`;
    this.against.title = comparison?.detail ?? "";
    fill(this.verdict, typeof outcome === "string" ? outcome : comparison?.text);
    fill(this.rivalTime, comparison && ` at ${comparison.old}`);
  }

  /** The buttons are updated in place, so that they keep the focus. */
  private drawBars(versions: Summary[]): void {
    const scale = logScale(versions);
    const buttons = versions.map(({ number, time, seconds, obstacle }) => {
      const pick = () => this.session.pick(number);
      const choice = (this.bars.children[number] ??
        this.bars.appendChild(button("", pick))) as HTMLElement;
      choice.classList.toggle("hnb-inapplicable", Boolean(obstacle));
      choice.title = choice.ariaLabel = `Version ${number}: ${time}`;
      fill(choice, element("span", { style: `height: ${4 + 26 * scale(seconds)}px` }), `${number}`);
      return choice;
    });
    press(buttons, this.session.version);
  }
}
