import { ArrowUp, Paperclip, Square, X } from "lucide-react";
import { type ComponentProps, type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { IconButton } from "../ui/Buttons";
import { submitted } from "../ui/Fields";
import { chooseFiles, LARGEST_FILE } from "../ui/files";
import { bytes } from "../ui/format";
import { toast } from "../ui/Toasts";
import type { Ask } from "./ChatPage";

const LONGEST = 2000;
const MOST_FILES = 2;

/** What has been typed for a chat outlasts a look at another page, and a reload. */
export function useDraft(chat: string) {
  const [text, setText] = useState(() => sessionStorage.getItem(`draft ${chat}`) ?? "");
  const [files, setFiles] = useState<File[]>([]);
  function write(typed: string) {
    setText(typed);
    sessionStorage.setItem(`draft ${chat}`, typed.slice(0, 50 * LONGEST));
  }
  function attach(more: File[]) {
    const all = [...files, ...more.filter((file) => file.size <= LARGEST_FILE)];
    for (const file of more.filter((one) => !all.includes(one)))
      toast(`${file.name} is larger than 25 MiB.`, { bad: true });
    if (all.length > MOST_FILES)
      toast(`A question takes ${MOST_FILES} files. Add more under Documents.`, { bad: true });
    setFiles(all.slice(0, MOST_FILES));
  }
  /** What has been typed since goes on to the chat that the question went to. */
  function sent(question: string, attached: File[], to: string) {
    const typed = sessionStorage.getItem(`draft ${chat}`)?.trimStart() ?? "";
    const rest = typed.startsWith(question) ? typed.slice(question.length).trimStart() : typed;
    sessionStorage.removeItem(`draft ${chat}`);
    sessionStorage.setItem(`draft ${to}`, rest);
    setText(rest);
    setFiles((now) => now.filter((file) => !attached.includes(file)));
  }
  return { text, write, files, setFiles, attach, sent };
}

type Props = { draft: ReturnType<typeof useDraft>; ask: Ask; busy: boolean; onStop?: () => void; children: ReactNode };

export function Composer({ draft, ask, busy, onStop, children }: Props) {
  const { text, files } = draft;
  const excess = [...text].length - LONGEST;
  const ready = !!text.trim() && excess <= 0 && !busy && !onStop;
  const send = () => ready && ask({ query: text.trim(), files });
  return (
    <form className="composer" onSubmit={submitted(send)}>
      {files.length > 0 && (
        <ul className="chips" aria-label="Attached files">
          {files.map((file, index) => (
            <li key={index} className="chip">
              <span className="clipped">{file.name}</span> <small>{bytes(file.size)}</small>
              <IconButton
                icon={X}
                label={`Remove ${file.name}`}
                onClick={() => draft.setFiles(files.toSpliced(index, 1))}
              />
            </li>
          ))}
        </ul>
      )}
      <GrowingText
        aria-label="Question"
        placeholder="Ask a question"
        value={text}
        onChange={(event) => draft.write(event.target.value)}
        onPaste={({ clipboardData }) => {
          // A spreadsheet's cells come as text and as a picture of them, and the text is what is meant.
          if (!clipboardData.types.includes("text/plain")) draft.attach([...clipboardData.files]);
        }}
      />
      {excess > 0 && (
        <p className="error" role="alert">
          That is {excess.toLocaleString("en")} over the limit of 2,000 characters. Attach long text as a file.
        </p>
      )}
      <div className="row">
        <IconButton icon={Paperclip} label="Attach files" onClick={() => chooseFiles(draft.attach)} />
        {children}
        {onStop ? (
          <IconButton key="stop" icon={Square} label="Stop" className="primary send" onClick={onStop} />
        ) : (
          <IconButton key="send" icon={ArrowUp} label="Send" className="primary send" type="submit" disabled={!ready} />
        )}
      </div>
    </form>
  );
}

/** Takes the focus, grows with its text, and submits its form on Enter. */
export function GrowingText({ onKeyDown, ...rest }: ComponentProps<"textarea">) {
  const ref = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    const area = ref.current;
    if (matchMedia("(pointer: fine)").matches) area?.focus(); // elsewhere a keyboard would cover the page
    area?.setSelectionRange(area.value.length, area.value.length);
  }, []);
  return (
    <textarea
      ref={ref}
      rows={1}
      dir="auto"
      onKeyDown={(event) => {
        onKeyDown?.(event);
        if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
        event.preventDefault();
        event.currentTarget.form?.requestSubmit();
      }}
      {...rest}
    />
  );
}
