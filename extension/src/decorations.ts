/** Draws tokens, labels and changes, for the lines in view only. */

import { type Extension, type Range, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, ViewPlugin } from "@codemirror/view";

import { TOKENS } from "./highlighting";
import type { Code } from "./protocol";

/** Sets the indices of the lines that are lit up. */
export const setLinked = StateEffect.define<Set<number>>();

const linked = StateField.define<Set<number>>({
  create: () => new Set(),
  update: (value, { effects }) => effects.find((effect) => effect.is(setLinked))?.value ?? value,
});

const BRANCH = Decoration.mark({
  class: "hnb-branch",
  attributes: { title: "Follow this branch (Enter)" },
});

export function indentOf(text: string): number {
  return text.length - text.trimStart().length;
}

export function decorations(code: () => Code): Extension {
  const plugin = ViewPlugin.define(
    (view) => ({
      drawn: draw(view, code()),
      update() {
        this.drawn = draw(view, code());
      },
    }),
    { decorations: (value) => value.drawn },
  );
  return [linked, plugin];
}

function draw({ state, viewport }: EditorView, { lines, language, kernels }: Code): DecorationSet {
  const ranges: Range<Decoration>[] = [];
  const last = state.doc.lineAt(viewport.to).number;
  for (let number = state.doc.lineAt(viewport.from).number; number <= last; number++) {
    const { from, text } = state.doc.line(number);
    const line = lines[number - 1]?.text === text ? lines[number - 1]! : { text };
    const classes = [
      line.change ? `hnb-${line.change}` : "",
      state.field(linked).has(number - 1) ? "hnb-linked" : "",
      line.region ? `hnb-in-${line.region}` : "",
      line.region || kernels ? "hnb-on-device" : "",
    ];
    const indent = indentOf(line.change ? ` ${line.text.slice(1)}` : line.text);
    const attributes = { class: classes.join(" "), style: `--indent: ${indent}ch` };
    ranges.push(Decoration.line({ attributes }).range(from));
    if (line.branch) ranges.push(BRANCH.range(from + line.branch[0], from + line.branch[1]));
    const [lexed, at] = line.language ? [line.language, from + 1] : [language, from];
    for (const { start, end, kind } of lexed ? TOKENS[lexed](text.slice(at - from)) : []) {
      ranges.push(Decoration.mark({ class: `hnb-${kind}` }).range(at + start, at + end));
    }
  }
  return Decoration.set(ranges, true);
}
