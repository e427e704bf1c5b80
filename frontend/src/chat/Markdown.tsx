/** A model's Markdown. HTML in it stays text, and no picture is ever fetched. */
import { memo, type ReactElement, useDeferredValue } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import gfm from "remark-gfm";
import Code from "../evidence/Code";

const components: Components = {
  a: ({ href = "", children }) =>
    /^(https?:\/\/|mailto:)/i.test(href) ? (
      <a href={href} title={href} target="_blank" rel="noreferrer">
        {children}
      </a>
    ) : (
      children
    ),
  img: ({ alt }) => <span className="hint">[Picture not shown{alt && `: ${alt}`}]</span>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  pre({ children }) {
    const code = (children as ReactElement<{ className?: string; children?: string }>).props;
    return (
      <Code language={code.className?.replace("language-", "") ?? ""} text={code.children?.trimEnd() ?? ""} copy />
    );
  },
  table: ({ children }) => (
    <div className="table-scroll" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
  h1: "h3",
  h2: "h3",
};

// Without this, "~5 to ~7" would be struck through.
const plugins = [[gfm, { singleTilde: false }]] satisfies Parameters<typeof ReactMarkdown>[0]["remarkPlugins"];

const Rendered = memo(function Rendered({ text }: { text: string }) {
  return (
    <ReactMarkdown remarkPlugins={plugins} components={components}>
      {text}
    </ReactMarkdown>
  );
});

export default function Markdown({ text }: { text: string }) {
  return <Rendered text={useDeferredValue(text)} />;
}
