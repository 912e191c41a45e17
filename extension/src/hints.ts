/** The waste that the cost model sees, each with its fix. */

import { button, element, fill } from "./dom";
import type { Hint } from "./protocol";
import type { Contents, Frame, Session } from "./session";

export function drawHints(
  { hints }: { hints: Hint[] },
  { body }: Frame,
  session: Session,
): Contents {
  const items = hints.map(({ title, detail, share, links, fix }) =>
    element(
      "li",
      {},
      element("b", {}, title),
      element("span", { class: "hnb-chip", title: "Of the predicted time" }, share),
      element("p", {}, detail),
      fix &&
        session.host.kernel &&
        button(fix[0], () => void session.edit(fix[1]), { class: "hnb-primary" }),
      links.length > 0 &&
        button("Show", () => {
          session.select(links);
          void session.jump(links, "conceptual_stmt");
        }),
    ),
  );
  const none = element(
    "p",
    { class: "hnb-note" },
    "The cost model sees no waste that it can name.",
  );
  fill(body, items.length ? element("ul", { class: "hnb-list hnb-hints" }, ...items) : none);
  return {};
}
