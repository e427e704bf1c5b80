import { MutationCache, onlineManager, QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import type { components, paths } from "../../schema/api";
import { toast } from "../ui/Toasts";

export type Api = components["schemas"];

/** A status of 0 means that the server was not reached. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export const cache = new QueryClient({
  // A server on this machine still answers when the browser calls itself offline, so every request is tried.
  defaultOptions: {
    queries: { networkMode: "always", refetchOnReconnect: true, retry: false, staleTime: 30_000 },
    mutations: { networkMode: "always" },
  },
  mutationCache: new MutationCache({
    onError: (error, _variables, _result, mutation) => mutation.meta?.inline || toast(error.message, { bad: true }),
  }),
});

/** For a mutation whose failure is shown beside its form, and not as a toast. */
export const INLINE = { meta: { inline: true } };

export const csrf = () => ({ "X-CSRFToken": document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? "" });

export const api = createClient<paths>();
api.use({
  onRequest: ({ request }) => new Request(request, { headers: [...request.headers, ...Object.entries(csrf())] }),
});

export async function call<T>(request: Promise<{ data?: T; error?: unknown; response: Response }>): Promise<T> {
  const { data, error, response } = await request.catch((cause: Error) => {
    throw cause.name === "AbortError" ? cause : failure(0);
  });
  if (!response.ok) throw failure(response.status, error);
  return data as T;
}

export function failure(status: number, body?: unknown): Failure {
  const said = (body as Partial<Api["ErrorReply"]> | null | undefined)?.error;
  if (status === 401) cache.invalidateQueries({ queryKey: ["session"] });
  if (said || (status && status < 502))
    return new Failure(said ?? `The server answered with status ${status}.`, status);
  watchConnection(); // a gateway's own error says the same as none
  return new Failure("Trunkline cannot be reached. Check your connection, and try again.", 0);
}

let watching = false;

async function watchConnection() {
  if (watching) return;
  watching = true;
  while (!(await fetch("/health").catch(() => null))?.ok) {
    onlineManager.setOnline(false);
    await pause(2000);
  }
  onlineManager.setOnline(true);
  watching = false;
}

onlineManager.setEventListener(() => {
  addEventListener("offline", watchConnection);
  return () => removeEventListener("offline", watchConnection);
});

export const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
