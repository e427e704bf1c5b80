/** The list of conversations, and changes to them. */
import { type InfiniteData, keepPreviousData, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { navigate } from "wouter/use-browser-location";
import { type Api, api, cache, call } from "../api/client";
import { count } from "../ui/format";
import { CURSORS } from "../ui/More";
import { toast } from "../ui/Toasts";

type Chat = Api["Conversation"];
type Pages = InfiniteData<Api["ChatPage"]>;

export const at = (chat_id: string) => ({ params: { path: { chat_id } } });
export const titleOf = (chat: Chat) => chat.title ?? "New chat";

export const useChats = (q: string, starred?: true) =>
  useInfiniteQuery({
    queryKey: ["chats", q, starred],
    queryFn: ({ pageParam }) => call(api.GET("/api/v1/chats", { params: { query: { q, starred, after: pageParam } } })),
    select: ({ pages }) => pages.flatMap((page) => page.data),
    placeholderData: keepPreviousData,
    refetchOnWindowFocus: ({ state }) => (state.data?.pages.length ?? 0) < 4, // each page is a request
    ...CURSORS,
  });

export const useChat = (id?: string) =>
  useQuery({
    queryKey: ["chat", id],
    queryFn: () => call(api.GET("/api/v1/chats/{chat_id}", at(id ?? ""))),
    enabled: !!id,
  });

function edit(queryKey: unknown[], change: (chats: Chat[], page: number) => Chat[]) {
  cache.setQueriesData<Pages>(
    { queryKey },
    (list) =>
      list && { ...list, pages: list.pages.map((page, number) => ({ ...page, data: change(page.data, number) })) },
  );
}

/** Shows a change wherever the chat is listed, without asking the server again. */
export function showChange(id: string, change: Partial<Chat>) {
  const chat = cache.setQueryData<Chat>(["chat", id], (old) => old && { ...old, ...change });
  edit(["chats"], (chats) => chats.map((one) => (one.id === id ? { ...one, ...change } : one)));
  if (chat && change.updatedAt && !chat.starred) {
    edit(["chats", "", undefined], (chats, page) => [...(page ? [] : [chat]), ...chats.filter((one) => one.id !== id)]);
  }
}

export const useChangeChat = (id: string) =>
  useMutation({
    mutationFn: (body: Api["ChatChange"]) => call(api.PATCH("/api/v1/chats/{chat_id}", { ...at(id), body })),
    onSuccess({ title, starred }, body) {
      showChange(id, { title, starred });
      if ("starred" in body) cache.invalidateQueries({ queryKey: ["chats", "", true] });
    },
  });

export const useDeleteChats = () =>
  useMutation({
    mutationFn: (ids: string[]) => call(api.DELETE("/api/v1/chats", { body: { ids } })),
    onSuccess(_, ids) {
      const open = ids.find((id) => location.pathname === `/c/${id}`);
      if (open) navigate("/");
      edit(["chats"], (chats) => chats.filter(({ id }) => !ids.includes(id)));
      toast(`${count(ids.length, "chat")} deleted`, { undo: () => restore(ids, open) });
    },
  });

async function restore(ids: string[], reopen?: string) {
  try {
    await call(api.POST("/api/v1/chats/restore", { body: { ids } }));
    await cache.invalidateQueries({ queryKey: ["chats"] });
    if (reopen) navigate(`/c/${reopen}`);
  } catch (error) {
    toast((error as Error).message, { bad: true, undo: () => restore(ids, reopen) });
  }
}
