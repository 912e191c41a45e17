/** The switch between predicted and measured cost, its legend, and a line about the cursor. */

import { button, element, fill, press } from "./dom";
import type { CostSource, Gutters } from "./protocol";
import type { Session } from "./session";

const SOURCES: [CostSource, string][] = [
  ["predicted", "Predicted"],
  ["measured", "Measured"],
];
const COLUMNS = { computation: "computation", movement: "data movement", time: "time" };
const KEY = "Strong is the line itself and pale is all inside it, as shares of the whole time.";
const NO_SAMPLES = "The profiler samples the host, and cannot see inside kernels.";
const NO_COSTS = "Costs are predicted and measured only for code that runs here.";

export class Footer {
  private readonly switches = SOURCES.map(([source, label]) =>
    button(label, () => {
      this.source = source;
      this.update(true);
    }),
  );
  private readonly costs = element(
    "div",
    { role: "group", "aria-label": "Cost" },
    ...this.switches,
  );
  private readonly legend = element("div", { class: "hnb-legend", title: KEY });
  private readonly message = element("div", { class: "hnb-message", "aria-live": "polite" });
  readonly root = element("div", { class: "hnb-footer" }, this.costs, this.legend, this.message);
  private source: CostSource = "predicted";
  private wanted = "";

  constructor(
    private readonly session: Session,
    private readonly onCosts: (gutters: Gutters) => void,
  ) {}

  tell(text: string): void {
    this.message.textContent = this.message.title = text;
  }

  update(isSettled: boolean): void {
    const { host, version, view, summary, untimedTarget } = this.session;
    const canMeasure = !summary?.hasKernels;
    const source = canMeasure ? this.source : "predicted";
    this.switches[1]!.disabled = !canMeasure;
    this.switches[1]!.title = canMeasure ? "" : NO_SAMPLES;
    const key = `${version}/${source}/${view.target}`;
    this.costs.hidden = !summary?.hasForecast;
    if (this.costs.hidden) {
      this.wanted = "";
      return fill(this.legend, untimedTarget && NO_COSTS);
    }
    if (key === this.wanted) return;
    press(this.switches, source === "predicted" ? 0 : 1);
    fill(this.legend, "…");
    this.tell("");
    this.wanted = isSettled ? key : "";
    if (!isSettled) return;
    host.fetch<Gutters>(version, source, { target: view.target }).then(
      (gutters) => key === this.wanted && this.show(gutters),
      ({ message }: Error) =>
        key === this.wanted && this.show({ columns: [], summary: message, marks: {}, hottest: [] }),
    );
  }

  private show(gutters: Gutters): void {
    const swatches = gutters.columns.flatMap((column) => [
      element("i", { class: `hnb-${column}` }),
      COLUMNS[column],
    ]);
    fill(this.legend, ...swatches, element("b", {}, gutters.summary));
    this.onCosts(gutters);
  }
}
