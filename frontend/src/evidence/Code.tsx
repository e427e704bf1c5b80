import { Highlight } from "prism-react-renderer";
import { memo } from "react";
import { CopyButton } from "../ui/Buttons";

const LONGEST_COLOURED = 20_000;
const NO_THEME = { plain: {}, styles: [] }; // the style sheet colours the tokens

export default memo(function Code({ text, language, copy }: { text: string; language: string; copy?: boolean }) {
  return (
    <div className="code">
      <pre tabIndex={0}>
        {text.length > LONGEST_COLOURED ? (
          text
        ) : (
          <Highlight code={text} language={language} theme={NO_THEME}>
            {({ tokens }) => (
              <>
                {tokens.map((line, number) => [
                  number ? "\n" : "",
                  ...line.map(({ types, content, empty }, at) => (
                    <span key={at} className={`token-${types.at(-1)}`}>
                      {empty ? "" : content}
                    </span>
                  )),
                ])}
              </>
            )}
          </Highlight>
        )}
      </pre>
      {copy && <CopyButton text={text} label="Copy the code" />}
    </div>
  );
});
