import { useMutation } from "@tanstack/react-query";
import { ChevronLeft, ChevronRight, Pencil } from "lucide-react";
import { type ComponentProps, createContext, memo, use, useState } from "react";
import { Button, CopyButton, IconButton } from "../ui/Buttons";
import { submitted } from "../ui/Fields";
import type { Ask } from "./ChatPage";
import { GrowingText } from "./Composer";
import type { Message } from "./events";
import { Files } from "./Sources";
import { switchBranch } from "./thread";

/** Whether the chat is answering. A context, so that a long chat's messages are not all drawn again when it begins to. */
export const Busy = createContext(false);

export function WhenIdle({ disabled, ...rest }: ComponentProps<typeof IconButton>) {
  return <IconButton disabled={use(Busy) || disabled} {...rest} />;
}

/** For when the control that had the focus is about to go. */
const focusSoon = (depth: number, control: string) =>
  setTimeout(() =>
    requestAnimationFrame(() => document.querySelector<HTMLElement>(`[data-depth="${depth}"] ${control}`)?.focus()),
  );

export const Question = memo(function Question({ message, ask }: { message: Message; ask: Ask }) {
  const [editing, setEditing] = useState(false);
  function cancel() {
    setEditing(false);
    focusSoon(message.depth, ".edit");
  }
  return (
    <article className="question" aria-label="Your question" data-depth={message.depth}>
      {editing ? (
        <form
          className="composer"
          onSubmit={submitted(async (field) => setEditing(!(await ask({ query: field("query"), replacing: message }))))}
        >
          <GrowingText
            name="query"
            aria-label="Edited question"
            defaultValue={message.text}
            required
            onKeyDown={({ key }) => key === "Escape" && cancel()}
          />
          <div className="row end">
            <Button onClick={cancel}>Cancel</Button>
            <Button type="submit" className="primary">
              Ask again
            </Button>
          </div>
        </form>
      ) : (
        <>
          <h2 dir="auto" data-long={message.text.length > 200 || undefined}>
            {message.text}
          </h2>
          <div className="actions">
            <Versions message={message} />
            <WhenIdle className="edit" icon={Pencil} label="Edit the question" onClick={() => setEditing(true)} />
            <CopyButton text={message.text} label="Copy the question" />
          </div>
        </>
      )}
      <Files message={message} />
    </article>
  );
});

export function Versions({ message: { id, chatId, depth, siblingIds } }: { message: Message }) {
  const move = useMutation({
    mutationFn: (to: string) => switchBranch(chatId, to),
    onSuccess: () => focusSoon(depth, ".versions :enabled"),
  });
  const index = siblingIds.indexOf(id);
  const [previous, next] = [siblingIds[index - 1], siblingIds[index + 1]];
  if (siblingIds.length < 2) return null;
  return (
    <span className="versions">
      <WhenIdle
        icon={ChevronLeft}
        label="Previous version"
        disabled={!previous}
        onClick={() => previous && move.mutate(previous)}
      />
      {index + 1} of {siblingIds.length}
      <WhenIdle icon={ChevronRight} label="Next version" disabled={!next} onClick={() => next && move.mutate(next)} />
    </span>
  );
}
