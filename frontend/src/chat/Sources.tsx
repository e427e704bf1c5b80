/** What an answer rests on, and the files that come with a message. */
import { useMutation, useQuery } from "@tanstack/react-query";
import { ExternalLink, FileText, Paperclip } from "lucide-react";
import { useState } from "react";
import { type Api, api, call } from "../api/client";
import { bytes, download } from "../ui/format";
import { Dialog } from "../ui/Overlays";
import { Loaded } from "../ui/States";
import type { Message } from "./events";

export function Sources({ links }: { links: Api["SourceLink"][] }) {
  if (!links.length) return null;
  return (
    <ul className="chips" aria-label="Sources">
      {links.map((link) => (
        <li key={link.href}>
          <Citation {...link} />
        </li>
      ))}
    </ul>
  );
}

/** A browser shows a PDF at its page by itself. Any other document's page is shown here, as text. */
export function Citation({ href, title }: Api["SourceLink"]) {
  const [open, setOpen] = useState(false);
  const [, id, page] = href.match(/^\/api\/v1\/documents\/([\w-]+)\/download#page=(\d+)$/) ?? [];
  const label = <span className="clipped">{title}</span>;
  if (!id || /\.pdf, page \d+$/i.test(title)) {
    return (
      <a className="chip" href={href} target="_blank" rel="noreferrer">
        {id ? <FileText /> : <ExternalLink />} {label}
      </a>
    );
  }
  return (
    <>
      <button type="button" className="chip" onClick={() => setOpen(true)}>
        <FileText /> {label}
      </button>
      {open && (
        <Dialog title={title} onClose={() => setOpen(false)}>
          <Page id={id} page={Number(page)} />
          <a href={href}>Download the original</a>
        </Dialog>
      )}
    </>
  );
}

function Page({ id, page }: { id: string; page: number }) {
  const text = useQuery({
    queryKey: ["page", id, page],
    queryFn: () =>
      call(api.GET("/api/v1/documents/{document_id}/pages/{page}", { params: { path: { document_id: id, page } } })),
  });
  return (
    <Loaded query={text}>
      {({ passages }) => (
        <section className="plain long-text" tabIndex={0} aria-label="The page's text">
          {passages.join("\n\n")}
        </section>
      )}
    </Loaded>
  );
}

export function Files({ message: { chatId, attachments } }: { message: Message }) {
  const save = useMutation({
    mutationFn: (attachment_id: string) =>
      call(
        api.GET("/api/v1/chats/{chat_id}/attachments/{attachment_id}/url", {
          params: { path: { chat_id: chatId, attachment_id } },
        }),
      ),
    onSuccess: ({ url }) => download(url),
  });
  if (!attachments.length) return null;
  return (
    <ul className="chips" aria-label="Files">
      {attachments.map(({ id, filename, sizeBytes }) => (
        <li key={id}>
          <button type="button" className="chip" title="Download" onClick={() => save.mutate(id)}>
            <Paperclip /> <span className="clipped">{filename}</span> <small>{bytes(sizeBytes)}</small>
          </button>
        </li>
      ))}
    </ul>
  );
}
