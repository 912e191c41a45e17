/** The measured time of each Func as a table, above the roofline. */

import { button, element, fill } from "./dom";
import "./measured.css";
import { type Roofline, rooflinePlot } from "./roofline";
import type { Contents, Frame, Session } from "./session";

interface Row {
  cells: string[];
  /** Of the run's time. */
  share: number;
  /** The Func's costliest statement. */
  links: number[];
}

export interface Profile {
  headings: string[];
  rows: Row[];
  caption: string;
  roofline: Roofline;
}

function profileTable({ headings, rows, caption }: Profile, session: Session): HTMLElement {
  const lines = rows.map(({ cells: [name = "", ...cells], share, links }) => {
    const show = () => {
      session.select(links);
      void session.jump(links, "conceptual_stmt");
    };
    const label = links.length
      ? button(name, show, { title: `Show ${name}'s hottest line` })
      : name;
    return element(
      "tr",
      {},
      element("th", { scope: "row", title: name, style: `--share: ${100 * share}%` }, label),
      ...cells.map((cell) => element("td", {}, cell)),
    );
  });
  const heads = headings.map((heading) => element("th", { scope: "col" }, heading));
  return element(
    "table",
    { class: "hnb-profile" },
    element("caption", {}, caption),
    element("thead", {}, element("tr", {}, ...heads)),
    element("tbody", {}, ...lines),
  );
}

export function drawProfile(data: Profile, { body }: Frame, session: Session): Contents {
  const parts = [profileTable(data, session), rooflinePlot(data.roofline)];
  fill(body, element("div", { class: "hnb-measured" }, ...parts));
  return {};
}
