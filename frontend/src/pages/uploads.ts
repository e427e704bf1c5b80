/** Files on their way to the library. They are kept outside the page, and go on while another is open. */
import { useSyncExternalStore } from "react";
import { type Api, cache, csrf, failure } from "../api/client";
import { LARGEST_FILE } from "../ui/files";
import { toast } from "../ui/Toasts";

export type Upload = { id: number; file: File; collection: string; sent: number; error?: string };

const BATCH_FILES = 50; // a request for each file would use up the rate limit
const BATCH_BYTES = 4e6;

let uploads: Upload[] = [];
let ids = 0;
let sending = false;
const listeners = new Set<() => void>();

function update(some: Upload[], change: Partial<Upload> | null) {
  const changed = (one: Upload) => some.some(({ id }) => id === one.id);
  uploads = uploads.flatMap((one) => (!changed(one) ? one : change ? { ...one, ...change } : []));
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const useUploads = () => useSyncExternalStore(subscribe, () => uploads);
export const dismiss = (one: Upload) => update([one], null);

addEventListener("beforeunload", (event) => sending && event.preventDefault());

export async function upload(files: File[], collection: string) {
  const tooLarge = "The file is larger than 25 MiB. Split it, or send a smaller version.";
  uploads = [
    ...uploads,
    ...files.map((file) => ({
      id: ids++,
      file,
      collection,
      sent: 0,
      error: file.size > LARGEST_FILE ? tooLarge : undefined,
    })),
  ];
  update([], null);
  if (sending) return;
  sending = true;
  for (let batch = nextBatch(); batch.length; batch = nextBatch()) {
    try {
      const known = (await send(batch)).files.filter((one) => one.duplicate);
      if (known.length) toast(`Already there: ${known.map((one) => one.filename).join(", ")}`);
      await cache.invalidateQueries({ queryKey: ["documents"] });
      update(batch, null);
    } catch (error) {
      update(batch, { error: (error as Error).message });
    }
  }
  sending = false;
}

function nextBatch() {
  const waiting = uploads.filter((one) => !one.error);
  let size = 0;
  return waiting
    .filter((one) => one.collection === waiting[0]?.collection)
    .filter(({ file }, index) => {
      size += file.size;
      return !index || (index < BATCH_FILES && size <= BATCH_BYTES);
    });
}

/** By XMLHttpRequest, since fetch does not tell how much has been sent. */
function send(batch: Upload[]) {
  const form = new FormData();
  for (const { file } of batch) form.append("files", file);
  const request = new XMLHttpRequest();
  request.open("POST", `/upload?${new URLSearchParams({ collection: batch[0]?.collection ?? "" })}`);
  request.responseType = "json";
  for (const [name, value] of Object.entries(csrf())) request.setRequestHeader(name, value);
  request.upload.onprogress = ({ loaded, total }) => update(batch, { sent: loaded / total });
  return new Promise<Api["Uploaded"]>((resolve, reject) => {
    request.onloadend = () =>
      request.status === 200 ? resolve(request.response) : reject(failure(request.status, request.response));
    request.send(form);
  });
}
