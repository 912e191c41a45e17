/** A read-only listing in CodeMirror, whose lines link to their counterparts in other panes. */

import { standardKeymap } from "@codemirror/commands";
import { bracketMatching, foldGutter, foldKeymap, foldService } from "@codemirror/language";
import { highlightSelectionMatches, search, searchKeymap } from "@codemirror/search";
import { EditorState } from "@codemirror/state";
import { EditorView, GutterMarker, gutter, keymap, lineNumbers } from "@codemirror/view";

import { decorations, indentOf, setLinked } from "./decorations";
import { element } from "./dom";
import type { Code, Line, PaneName } from "./protocol";

export interface CodeEvents {
  selected(links: number[]): void;
  jumped(links: number[], destination: PaneName): void;
}

/** How far down the pane a line comes to rest when it is scrolled to. */
const READING_HEIGHT = 0.3;
/** Counterparts no further apart than this many lines are read as one group. */
const GROUP_GAP = 12;

export class CodeView {
  private readonly view: EditorView;
  private readonly lines: Line[];
  private restingHeight: number | undefined;

  constructor(
    parent: HTMLElement,
    title: string,
    code: Code,
    private readonly events: CodeEvents,
  ) {
    this.lines = code.lines;
    this.view = new EditorView({
      parent,
      doc: code.lines.map((line) => line.text).join("\n"),
      extensions: [
        EditorState.lineSeparator.of("\n"),
        EditorState.readOnly.of(true),
        EditorView.contentAttributes.of({ "aria-label": title, inputmode: "none" }),
        code.wraps ? EditorView.lineWrapping : [],
        code.sections ? [] : [lineNumbers(), foldGutter(), foldService.of(foldByIndentation)],
        code.lines.some((line) => line.jump) ? this.jumpGutter() : [],
        decorations(code.lines),
        bracketMatching(),
        highlightSelectionMatches({ highlightWordAroundCursor: true, wholeWords: true }),
        search({ top: true }),
        keymap.of([{ key: "Enter", run: () => this.follow() }, ...searchKeymap, ...foldKeymap]),
        keymap.of(standardKeymap),
        EditorView.domEventHandlers({ mousedown: (event) => this.pressed(event) }),
        EditorView.scrollHandler.of((_, range) => this.scrollWithinPane(range.head)),
        EditorView.updateListener.of((update) => {
          if (update.selectionSet) events.selected(this.lines[this.cursor()]?.links ?? []);
        }),
      ],
    });
  }

  destroy(): void {
    this.view.destroy();
  }

  /** Lights up the counterparts of some statements, and perhaps scrolls to the largest group. */
  highlight(links: number[], scroll: boolean): void {
    const linked = this.counterparts(links);
    const [first] = this.destinations(links);
    // The view whose cursor moved is still in its update.
    queueMicrotask(() => {
      this.view.dispatch({ effects: setLinked.of(new Set(linked)) });
      if (scroll && first !== undefined) this.scrollTo(first, READING_HEIGHT);
    });
  }

  /** Puts the cursor on the counterparts of some statements: on the next group if it is on one. */
  visit(links: number[]): void {
    const starts = this.destinations(links);
    const next = starts[(starts.indexOf(this.cursor()) + 1) % starts.length];
    if (next !== undefined) this.goTo(next, READING_HEIGHT);
  }

  goTo(index: number, height: number): void {
    this.view.dispatch({ selection: { anchor: this.startOf(index) } });
    this.view.focus();
    this.scrollTo(index, height);
  }

  private counterparts(links: number[]): number[] {
    const wanted = new Set(links);
    return this.lines.flatMap((line, i) => (line.links?.some((link) => wanted.has(link)) ? i : []));
  }

  /** Where each group of counterparts starts. A statement's own line outranks its `let` lines. */
  private destinations(links: number[]): number[] {
    const all = this.counterparts(links);
    const own = all.filter((index) => this.lines[index]!.jump);
    return groups(own.length ? own : all).map((group) => group[0]!);
  }

  private cursor(): number {
    return this.indexAt(this.view.state.selection.main.head);
  }

  private indexAt(position: number): number {
    return this.view.state.doc.lineAt(position).number - 1;
  }

  private startOf(index: number): number {
    return this.view.state.doc.line(index + 1).from;
  }

  private scrollTo(index: number, height: number): void {
    this.restingHeight = height;
    this.view.dispatch({ effects: EditorView.scrollIntoView(this.startOf(index)) });
  }

  /** CodeMirror's own scrolling would move the notebook as well. */
  private scrollWithinPane(position: number): boolean {
    if (this.restingHeight === undefined) return false;
    const { scrollDOM, viewportLineBlocks } = this.view;
    const block = viewportLineBlocks.find(({ from, to }) => from <= position && position <= to);
    if (block) scrollDOM.scrollTop = block.top - this.restingHeight * scrollDOM.clientHeight;
    this.restingHeight = undefined;
    return true;
  }

  /** Follows the label on the cursor's line, or else its jump link. */
  private follow(): boolean {
    const line = this.lines[this.cursor()];
    if (line?.branch) this.goTo(line.branch[2], READING_HEIGHT);
    else if (line?.jump) this.events.jumped(line.links!, line.jump[2]);
    return true;
  }

  private pressed({ target, button }: MouseEvent): boolean {
    const label = button === 0 && (target as Element).closest(".hnb-branch");
    const branch = label && this.lines[this.indexAt(this.view.posAtDOM(label))]?.branch;
    if (branch) this.goTo(branch[2], READING_HEIGHT);
    return Boolean(branch);
  }

  private jumpGutter() {
    return gutter({
      class: "hnb-jumps",
      lineMarker: ({ state }, block) => {
        const jump = this.lines[state.doc.lineAt(block.from).number - 1]?.jump;
        return jump ? new JumpMarker(jump[0], jump[1]) : null;
      },
      domEventHandlers: {
        click: (view, block) => {
          view.dispatch({ selection: { anchor: block.from } });
          const line = this.lines[this.cursor()];
          if (line?.jump) this.events.jumped(line.links!, line.jump[2]);
          return true;
        },
      },
    });
  }
}

class JumpMarker extends GutterMarker {
  constructor(
    private readonly label: string,
    private readonly description: string,
  ) {
    super();
  }

  override eq(other: JumpMarker): boolean {
    return other.label === this.label && other.description === this.description;
  }

  override toDOM(): Node {
    return element("span", { class: "hnb-jump", title: `${this.description} (Enter)` }, this.label);
  }
}

/** Ascending line indices, gathered with their neighbours. The largest group comes first. */
function groups(indices: number[]): number[][] {
  const found: number[][] = [];
  for (const index of indices) {
    const last = found.at(-1);
    if (last && index - last.at(-1)! <= GROUP_GAP) last.push(index);
    else found.push([index]);
  }
  return found.sort((a, b) => b.length - a.length);
}

function foldByIndentation({ doc }: EditorState, start: number) {
  const head = doc.lineAt(start);
  const depth = indentOf(head.text);
  let last = head.number;
  while (last < doc.lines && indentOf(doc.line(last + 1).text) > depth) last++;
  return last > head.number ? { from: head.to, to: doc.line(last).to } : null;
}
