/** Every version as a bar, to be named, shown, compared with or restored. */

import { textOf } from "./code";
import { button, element, fill, onEnter } from "./dom";
import type { Source, Summary } from "./protocol";
import { foreignMark } from "./saved";
import type { Contents, Frame, Session } from "./session";

/** Where a time lies, from 0 to 1, on a log scale that suits these versions. */
export function logScale(versions: Summary[]): (seconds: number | null) => number {
  const floor = Math.log2(Math.min(...versions.map(({ seconds }) => seconds ?? Infinity))) - 1;
  const top = Math.log2(Math.max(...versions.map(({ median }) => median ?? 0)));
  return (seconds) => (seconds === null ? 0 : (Math.log2(seconds) - floor) / (top - floor));
}

export function drawHistory(_: unknown, { body, tools }: Frame, session: Session): Contents {
  const list = element("ul", { class: "hnb-list hnb-versions" });
  // Rows are updated in place, so that a name being typed keeps the focus.
  const rows: ReturnType<typeof versionRow>[] = [];

  function refresh(): void {
    const { versions } = session.host.state();
    const scale = logScale(versions);
    for (const summary of versions) {
      if (!rows[summary.number]) {
        rows.push(versionRow(summary.number, session));
        list.prepend(rows[summary.number]!.root);
      }
      rows[summary.number]!.update(summary, scale);
    }
  }

  fill(tools, "best and median time, on a log scale");
  fill(body, list);
  refresh();
  return { refresh };
}

function versionRow(number: number, session: Session) {
  const { host } = session;
  const name = element("input", { placeholder: "name", "aria-label": `Name of version ${number}` });
  name.readOnly = !host.kernel;
  const rename = () => void host.kernel?.("name", { version: number, name: name.value });
  name.addEventListener("change", rename);
  onEnter(name, rename);
  const restore = async () => {
    const source = await host.fetch<Source>(number, "schedule");
    if (!source.obstacle) await session.edit(textOf(source));
  };
  const bar = element("span", { class: "hnb-bar" });
  const show = button(bar, () => session.pick(number), { "aria-label": `Show version ${number}` });
  const compare = button("Compare", () => session.pick(session.version, number), {
    "aria-label": `Compare with version ${number}`,
  });
  const restorer = button("Restore", () => void restore(), {
    "aria-label": `Restore version ${number}`,
  });
  const marks = element("div", { class: "hnb-marks" });
  const root = element(
    "li",
    {},
    element("b", {}, String(number)),
    name,
    show,
    host.kernel && compare,
    host.kernel && restorer,
    marks,
  );

  function update(summary: Summary, scale: ReturnType<typeof logScale>): void {
    if (!name.matches(":focus")) name.value = summary.name;
    bar.textContent = summary.time;
    bar.style.cssText = `--best: ${100 * scale(summary.seconds)}%; --median: ${100 * scale(summary.median)}%`;
    show.title = summary.obstacle || summary.timing;
    show.classList.toggle("hnb-failed", Boolean(summary.obstacle));
    compare.disabled = restorer.disabled = Boolean(summary.obstacle);
    fill(marks, ...summary.foreignTimings.map(foreignMark));
    show.ariaPressed = String(number === session.version);
    compare.ariaPressed = String(number === session.view.base);
  }

  return { root, update };
}
