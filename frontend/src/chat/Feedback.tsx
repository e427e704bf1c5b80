import { useMutation } from "@tanstack/react-query";
import { MessageSquareText, ThumbsDown, ThumbsUp } from "lucide-react";
import { useState } from "react";
import { type Api, api, call } from "../api/client";
import { Button, IconButton } from "../ui/Buttons";
import { FormDialog } from "../ui/Overlays";
import type { Message } from "./events";
import { amend } from "./thread";

const ROUTE = "/api/v1/chats/{chat_id}/messages/{message_id}/feedback";

export function Feedback({ message: { id, chatId, feedback } }: { message: Message }) {
  const [commenting, setCommenting] = useState(false);
  const params = { path: { chat_id: chatId, message_id: id } };
  const rate = useMutation({
    mutationFn: (body: Api["Feedback"] | null) =>
      call<unknown>(body ? api.POST(ROUTE, { params, body }) : api.DELETE(ROUTE, { params })),
    onSuccess: (_, given) => amend(chatId, id, () => ({ feedback: given })),
  });
  const close = () => setCommenting(false);
  return (
    <>
      {[true, false].map((rating) => (
        <IconButton
          key={`${rating}`}
          icon={rating ? ThumbsUp : ThumbsDown}
          label={rating ? "Good answer" : "Bad answer"}
          title={`${rating ? "Good" : "Bad"} answer. Staff can read the answers that you rate`}
          aria-pressed={feedback?.rating === rating}
          onClick={() => rate.mutate(feedback?.rating === rating ? null : { ...feedback, rating })}
        />
      ))}
      {feedback && (
        <Button icon={MessageSquareText} className="quiet small" onClick={() => setCommenting(true)}>
          {feedback.comment ? "Edit your comment" : "Add a comment"}
        </Button>
      )}
      {commenting && feedback && (
        <FormDialog
          title="Your comment"
          onClose={close}
          onSave={(field) => rate.mutate({ ...feedback, comment: field("comment") }, { onSuccess: close })}
        >
          <textarea
            name="comment"
            aria-label="Comment"
            rows={4}
            maxLength={5000}
            defaultValue={feedback.comment ?? ""}
          />
          <p className="hint">Staff can read it, with this question and its answer.</p>
        </FormDialog>
      )}
    </>
  );
}
