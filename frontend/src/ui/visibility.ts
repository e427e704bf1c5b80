import { useCallback, useState } from "react";

/** A ref for an element, and whether it is on the screen. */
export function useVisible() {
  const [visible, setVisible] = useState(false);
  const ref = useCallback((element: Element | null) => {
    const observer = new IntersectionObserver((entries) => setVisible(!!entries.at(-1)?.isIntersecting));
    if (element) observer.observe(element);
    return () => {
      observer.disconnect();
      setVisible(false);
    };
  }, []);
  return [ref, visible] as const;
}
