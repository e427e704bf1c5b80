/** Keeps what one user left in a tab from the next, and tells other tabs who is signed in. */
import { useEffect } from "react";
import { cache } from "./client";

addEventListener("storage", ({ key }) => key === "user" && cache.invalidateQueries({ queryKey: ["session"] }));

/** False while the tab is being emptied for another user. */
export function useOwnTab(name?: string) {
  const before = sessionStorage.getItem("user");
  const anothers = !!name && !!before && name !== before;
  useEffect(() => {
    localStorage.setItem("user", name ?? "");
    if (anothers) return startAfresh(location.href);
    if (name) sessionStorage.setItem("user", name);
  }, [name, anothers]);
  return !anothers;
}

export function startAfresh(url: string) {
  sessionStorage.clear();
  location.replace(url);
}
