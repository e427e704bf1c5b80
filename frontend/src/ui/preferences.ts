import { useEffect, useSyncExternalStore } from "react";

function subscribe(changed: () => void) {
  addEventListener("storage", changed);
  return () => removeEventListener("storage", changed);
}

/** A string that this browser remembers, as JSON, since the admin keeps its theme so. */
export function usePreference(key: string, fallback: string) {
  const stored = useSyncExternalStore(subscribe, () => localStorage.getItem(key));
  function set(value: string) {
    localStorage.setItem(key, JSON.stringify(value));
    dispatchEvent(new Event("storage"));
  }
  return [stored?.startsWith('"') ? (JSON.parse(stored) as string) : fallback, set] as const;
}

/** One that a new tab starts with, and then keeps to itself. */
export function useTabPreference(key: string) {
  const [shared, share] = usePreference(key, "");
  const own = useSyncExternalStore(subscribe, () => sessionStorage.getItem(key));
  useEffect(() => sessionStorage.setItem(key, sessionStorage.getItem(key) ?? shared), [key, shared]);
  function set(value: string) {
    sessionStorage.setItem(key, value);
    share(value);
  }
  return [own ?? shared, set] as const;
}

export function useMedia(query: string) {
  return useSyncExternalStore(
    (changed) => {
      const media = matchMedia(query);
      media.addEventListener("change", changed);
      return () => media.removeEventListener("change", changed);
    },
    () => matchMedia(query).matches,
  );
}

export function useTheme() {
  const [theme, setTheme] = usePreference("adminTheme", "auto");
  const systemDark = useMedia("(prefers-color-scheme: dark)");
  return { theme, setTheme, dark: theme === "dark" || (theme === "auto" && systemDark) };
}
