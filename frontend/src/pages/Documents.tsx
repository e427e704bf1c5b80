import { useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { FileText, FileUp, Folder, Trash2, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type Api, api, cache, call } from "../api/client";
import { PageHeader } from "../shell/Shell";
import { Button, IconButton } from "../ui/Buttons";
import { Picker } from "../ui/Fields";
import { chooseFiles, useDrop } from "../ui/files";
import { bytes, count, day } from "../ui/format";
import { CURSORS, More } from "../ui/More";
import { Confirm } from "../ui/Overlays";
import { Empty, Loaded } from "../ui/States";
import { dismiss, type Upload, upload, useUploads } from "./uploads";

export default function Documents() {
  const collections =
    useQuery({ queryKey: ["collections"], queryFn: () => call(api.GET("/api/v1/collections")) }).data ?? [];
  const [collection, pick] = useState("personal");
  const canEdit = collections.find(({ name }) => name === collection)?.canEdit ?? true;
  const list = useInfiniteQuery({
    queryKey: ["documents", collection],
    queryFn: ({ pageParam }) =>
      call(api.GET("/api/v1/documents", { params: { query: { collection, limit: 100, after: pageParam } } })),
    select: ({ pages }) => pages.flatMap((page) => page.data),
    // Each page is a request, so a longer list is asked for less often.
    refetchInterval: ({ state: { data } }) =>
      !!data?.pages.some((page) => page.data.some((one) => one.status === "indexing")) && 3000 * data.pages.length,
    ...CURSORS,
  });
  const uploads = useUploads().filter((one) => one.collection === collection);
  const take = (files: File[]) => canEdit && upload(files, collection);
  const options = collections.map(({ name, shared }) => [name, shared ? `${name} (shared)` : "My documents"] as const);
  return (
    <div className="page" {...useDrop(take)}>
      <PageHeader title="Documents">
        {options.length > 1 && (
          <Picker label="Collection" icon={Folder} value={collection} options={options} onChange={pick} />
        )}
      </PageHeader>
      <div className="scroller">
        <div className="column stack">
          {canEdit ? (
            <div className="drop-zone">
              <Button icon={FileUp} className="primary" onClick={() => chooseFiles(take)}>
                Upload files
              </Button>
              <p className="hint">
                Or drop them here: PDF, Word, Excel, CSV, HTML or text, up to 25 MiB each.{" "}
                {collection === "personal"
                  ? "Only you can see them."
                  : "Everyone who shares this collection can see them."}
              </p>
            </div>
          ) : (
            <p className="hint">You can search and download this collection, but not change it.</p>
          )}
          <Loaded query={list}>
            {(documents) =>
              documents.length + uploads.length ? (
                <ul className="rows" aria-label="Documents">
                  {uploads.map((one) => (
                    <Sending key={one.id} upload={one} />
                  ))}
                  {documents.map((one) => (
                    <Stored key={one.id} document={one} canEdit={canEdit} />
                  ))}
                </ul>
              ) : (
                <Empty icon={FileText} title="No documents yet">
                  <p>Answers can draw on what is added here, and cite its pages.</p>
                </Empty>
              )
            }
          </Loaded>
          <More list={list} />
        </div>
      </div>
    </div>
  );
}

function Row({
  status,
  tone,
  action,
  children,
}: {
  status: string;
  tone: string;
  action?: ReactNode;
  children: ReactNode;
}) {
  return (
    <li>
      <FileText />
      <div className="grow">{children}</div>
      <span className={`badge ${tone}`}>{status}</span>
      {action}
    </li>
  );
}

const percent = (share: number) => `${Math.floor(share * 100)}%`;

function Sending({ upload: one }: { upload: Upload }) {
  const { file, sent, error } = one;
  const status = error ? "Failed" : sent === 1 ? "Reading" : sent ? `Uploading ${percent(sent)}` : "Waiting";
  return (
    <Row
      status={status}
      tone={error ? "bad" : ""}
      action={error && <IconButton icon={X} label={`Dismiss ${file.name}`} onClick={() => dismiss(one)} />}
    >
      <p className="clipped">{file.name}</p>
      {error ? (
        <p className="error">{error}</p>
      ) : (
        <progress aria-label={`Upload of ${file.name}`} value={sent < 1 ? sent : undefined} />
      )}
    </Row>
  );
}

function Stored({ document, canEdit }: { document: Api["Document"]; canEdit: boolean }) {
  const { id, filename, status, error, notice } = document;
  const [asking, setAsking] = useState(false);
  const remove = useMutation({
    mutationFn: () => call(api.DELETE("/api/v1/documents/{document_id}", { params: { path: { document_id: id } } })),
    onSuccess: () => cache.invalidateQueries({ queryKey: ["documents"] }),
  });
  const [label, tone] = {
    ready: ["Ready", "good"],
    failed: ["Failed", "bad"],
    indexing: [`Indexing ${percent(document.progress)}`, ""],
  }[status] as [string, string];
  const action = canEdit && (
    <IconButton
      icon={Trash2}
      label={`Delete ${filename}`}
      onClick={() => (error ? remove.mutate() : setAsking(true))}
    />
  );
  return (
    <Row status={label} tone={tone} action={action}>
      <p className="clipped">
        {error ? (
          filename
        ) : (
          <a href={`/api/v1/documents/${id}/download`} target="_blank" rel="noreferrer">
            {filename}
          </a>
        )}
      </p>
      {error ? (
        <p className="error">{error}</p>
      ) : (
        <p className="hint">
          {[count(document.pages, "page"), bytes(document.sizeBytes), day(document.createdAt)].join(" · ")}
        </p>
      )}
      {(notice || document.warnings.length > 0) && <p className="hint">{[notice, ...document.warnings].join(" ")}</p>}
      {asking && (
        <Confirm
          title={`Delete ${filename}?`}
          action="Delete"
          onConfirm={remove.mutate}
          onClose={() => setAsking(false)}
        >
          The file and its index are removed for good.
        </Confirm>
      )}
    </Row>
  );
}
