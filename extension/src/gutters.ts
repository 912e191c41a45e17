/** The gutters beside a listing: costs, and jump links. */

import type { Extension } from "@codemirror/state";
import { GutterMarker, gutter } from "@codemirror/view";

import { element } from "./dom";
import type { Code, Gutters, Line, Mark } from "./protocol";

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

export function jumpGutter({ lines, kernels }: Code, onClick: (index: number) => void): Extension {
  return gutter({
    class: "hnb-jumps",
    lineMarker({ state }, block) {
      const line = lines[state.doc.lineAt(block.from).number - 1];
      return line?.jump ? new Marker(line, () => jumpLink(line, Boolean(kernels))) : null;
    },
    domEventHandlers: {
      click({ state }, block) {
        onClick(state.doc.lineAt(block.from).number - 1);
        return true;
      },
    },
  });
}

/** A link to or from device code has a double arrow, so that colour is not all that marks it. */
function jumpLink({ count, jump }: Line, isInDeviceCode: boolean): Node {
  const isDevice = isInDeviceCode || jump === "device_code";
  const plural = count === 1 ? "" : "s";
  const code = isDevice ? `line${plural} of device code` : `instruction${plural}`;
  const attributes = {
    class: isDevice ? "hnb-jump hnb-device-jump" : "hnb-jump",
    title: `Go to its ${count ? `${count} ${code}` : "statement"} (Enter)`,
  };
  const [back, forth] = isDevice ? "⇇⇉" : "←→";
  return element("span", attributes, count ? `${count}${forth}` : back);
}
