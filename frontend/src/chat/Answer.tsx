import { CornerDownRight, RefreshCw, TriangleAlert } from "lucide-react";
import { lazy, memo } from "react";
import type { Api } from "../api/client";
import { Button, CopyButton } from "../ui/Buttons";
import { count, duration } from "../ui/format";
import { Boundary, Loading, Problem } from "../ui/States";
import type { Ask } from "./ChatPage";
import { isRunning, type Message } from "./events";
import { Feedback } from "./Feedback";
import { Versions, WhenIdle } from "./Question";
import { Files, Sources } from "./Sources";
import { Step } from "./Step";
import { Badges, Promote } from "./Verified";

const Markdown = lazy(() => import("./Markdown"));

const ENDINGS: Record<string, string> = {
  stopped: "You stopped this answer.",
  interrupted: "This answer was interrupted when its server stopped.",
  max_tokens: "This answer was cut at the model's limit on length.",
};

type Props = { message: Message; question?: Message; ask: Ask; isLast: boolean; busy: boolean };

export const Answer = memo(function Answer({ message, question, ask, isLast, busy }: Props) {
  const { text, thinkingSteps: steps, usage } = message;
  const running = isRunning(message);
  const again = question?.role === "user" ? () => ask({ query: question.text, replacing: question }) : undefined;
  const atWork = running && !text;
  const last = steps.at(-1);
  const idle = atWork && !(last?.type === "reasoning" || last?.status === "running");
  return (
    <article className="answer" aria-label="Answer" aria-busy={running} data-depth={message.depth}>
      {(steps.length > 0 || idle) && (
        <ol className="line">
          {steps.map((step, index) => (
            <Step key={index} step={step} live={atWork && step === last} />
          ))}
          {idle && (
            <li data-state="running">
              <Loading>{message.compacting ? "Summarising the earlier messages" : "Working"}</Loading>
            </li>
          )}
        </ol>
      )}
      {message.warnings.map((warning) => (
        <div key={warning} className="notice warn">
          <TriangleAlert /> <p>{warning}</p>
        </div>
      ))}
      {text && (
        <div className="prose" dir="auto">
          <Boundary fallback={<p className="plain">{text}</p>}>
            <Markdown text={text} />
          </Boundary>
        </div>
      )}
      <Problem retry={isLast ? again : undefined}>{message.error}</Problem>
      {ENDINGS[message.reason ?? ""] && <p className="hint">{ENDINGS[message.reason ?? ""]}</p>}
      {message.reason === "selection_required" && <Choices message={message} ask={ask} disabled={!isLast || busy} />}
      <Badges message={message} />
      <Files message={message} />
      <Sources links={message.sources} />
      {!running && (
        <div className="actions">
          <Versions message={message} />
          {text && <CopyButton text={text} label="Copy the answer" />}
          {again && <WhenIdle icon={RefreshCw} label="Regenerate" onClick={again} />}
          <Feedback message={message} />
          <Promote message={message} />
          {usage && message.model && (
            <small className="clipped">
              {message.model} · {duration(usage.latencyMs)} · {count(usage.totalTokens, "token")}
            </small>
          )}
        </div>
      )}
      {isLast && message.suggestions.length > 0 && (
        <ul className="suggestions" aria-label="Suggested questions">
          {message.suggestions.map((query) => (
            <li key={query}>
              <Button icon={CornerDownRight} className="quiet" disabled={busy} onClick={() => ask({ query })}>
                {query}
              </Button>
            </li>
          ))}
        </ul>
      )}
    </article>
  );
});

function Choices({ message, ask, disabled }: { message: Message; ask: Ask; disabled: boolean }) {
  const step = message.thinkingSteps.findLast(
    (one) => one.type === "tool" && one.name === "ask_user_to_choose" && one.result,
  );
  const { items = [], searchTerm } = ((step as Api["ToolStep"] | undefined)?.result ?? {}) as Partial<Api["Choices"]>;
  return (
    <fieldset className="choices" disabled={disabled}>
      <legend>Which “{searchTerm}” do you mean?</legend>
      {items.map(({ id, name, description }, index) => (
        <Button
          key={index}
          onClick={() => ask({ query: id === name ? `I mean ${name}.` : `I mean ${name} (id ${id}).` })}
        >
          <strong>{name}</strong> <small>{description}</small>
        </Button>
      ))}
    </fieldset>
  );
}
