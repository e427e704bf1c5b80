import { autocompletion } from "@codemirror/autocomplete";
import { PostgreSQL, type SQLNamespace, schemaCompletionSource } from "@codemirror/lang-sql";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { Compartment, Prec } from "@codemirror/state";
import { keymap, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { EditorView, minimalSetup } from "codemirror";
import { useEffect, useEffectEvent, useRef } from "react";
import { useSchema } from "../api/resources";

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.typeName], class: "token-keyword" },
  { tag: tags.string, class: "token-string" },
  { tag: [tags.number, tags.bool, tags.null], class: "token-number" },
  { tag: tags.comment, class: "token-comment" },
]);
// Left to replace a selection itself, Chromium writes a style attribute, which the page's policy refuses.
const overtyping = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || !data || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});
const names = new Compartment();

type Props = { initial: string; database: string; onChange: (text: string) => void; onRun: () => void };

export default function Editor({ initial, database, onChange, onRun }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const changed = useEffectEvent(onChange);
  const run = useEffectEvent(() => {
    onRun();
    return true;
  });
  const create = useEffectEvent(
    () =>
      new EditorView({
        parent: parent.current as Element,
        doc: initial,
        selection: { anchor: initial.replaceAll("\r\n", "\n").length },
        extensions: [
          Prec.highest(keymap.of([{ key: "Mod-Enter", run: () => run() }])),
          minimalSetup,
          overtyping,
          autocompletion({ selectOnOpen: false }), // or Enter would take a suggestion in place of a new line
          PostgreSQL.language,
          names.of([]),
          syntaxHighlighting(colours),
          placeholder("SELECT …"),
          EditorView.lineWrapping,
          EditorView.cspNonce.of(document.querySelector<HTMLElement>("meta[name=style-nonce]")?.nonce ?? ""),
          EditorView.contentAttributes.of({ "aria-label": "SQL", tabindex: "0" }),
          EditorView.updateListener.of(({ docChanged, state }) => docChanged && changed(state.doc.toString())),
        ],
      }),
  );
  useEffect(() => {
    view.current = create();
    view.current.focus();
    return () => view.current?.destroy();
  }, []);

  const tables = useSchema(database).data?.tables;
  useEffect(() => {
    const unquoted = (name: string) => name.replace(/^"(.*)"$/, "$1").replaceAll('""', '"');
    const columns = tables?.map((table) => [
      `${table.schema}.${table.name}`,
      table.columns?.map(({ name }) => unquoted(name)) ?? [],
    ]);
    const schema: SQLNamespace = Object.fromEntries(columns ?? []);
    const autocomplete = schemaCompletionSource({ dialect: PostgreSQL, schema, defaultSchema: "public" });
    view.current?.dispatch({ effects: names.reconfigure(PostgreSQL.language.data.of({ autocomplete })) });
  }, [tables]);
  return <div className="editor" ref={parent} />;
}
