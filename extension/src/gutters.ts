/** The gutters beside a listing: costs, and jump links. */

import type { Extension } from "@codemirror/state";
import { GutterMarker, gutter } from "@codemirror/view";

import { element } from "./dom";
import type { Gutters, Line, Mark } from "./protocol";

class Marker extends GutterMarker {
  constructor(
    private readonly subject: object,
    override readonly toDOM: () => Node,
  ) {
    super();
  }

  override eq(other: Marker): boolean {
    return other.subject === this.subject;
  }
}

export function costGutters(columns: Gutters["columns"], marks: Record<number, Mark>): Extension {
  return columns.map((column, index) =>
    gutter({
      class: `hnb-costs hnb-${column}`,
      lineMarker({ state }, block) {
        const mark = marks[state.doc.lineAt(block.from).number - 1];
        return mark ? new Marker(mark, () => costBar(mark, index)) : null;
      },
    }),
  );
}

function costBar({ shares, text }: Mark, column: number): Node {
  // By the square root, a cost of a few per cent still shows.
  const [own, subtree] = shares[column]!.map((share) => `${100 * Math.sqrt(share)}%`);
  const style = `--own: ${own}; --subtree: ${subtree}`;
  return element("div", { class: "hnb-cost", style, title: text.join("\n") });
}

export function jumpGutter(lines: Line[], onClick: (index: number) => void): Extension {
  return gutter({
    class: "hnb-jumps",
    lineMarker({ state }, block) {
      const line = lines[state.doc.lineAt(block.from).number - 1];
      return line?.jump ? new Marker(line, () => jumpLink(line)) : null;
    },
    domEventHandlers: {
      click({ state }, block) {
        onClick(state.doc.lineAt(block.from).number - 1);
        return true;
      },
    },
  });
}

function jumpLink({ count }: Line): Node {
  const goal = count ? `${count} instruction${count > 1 ? "s" : ""}` : "statement";
  const attributes = { class: "hnb-jump", title: `Go to its ${goal} (Enter)` };
  return element("span", attributes, count ? `${count}→` : "←");
}
