import type { UseInfiniteQueryResult } from "@tanstack/react-query";
import { useEffect } from "react";
import type { Api } from "../api/client";
import { Button } from "./Buttons";
import { useVisible } from "./visibility";

export const CURSORS = {
  initialPageParam: "",
  getNextPageParam: ({ pageInfo }: { pageInfo: Api["PageInfo"] }) => (pageInfo.hasNextPage ? pageInfo.endCursor : null),
};

/** The end of a list, which loads the next page when it comes into view. */
export function More({ list }: { list: UseInfiniteQueryResult<unknown> }) {
  const [ref, visible] = useVisible();
  const { hasNextPage, isFetching, isError, fetchNextPage } = list;
  useEffect(() => {
    if (!visible || !hasNextPage || isFetching || isError) return;
    const timer = setTimeout(fetchNextPage, 100); // by when a page that has just come has pushed this out of view
    return () => clearTimeout(timer);
  }, [visible, hasNextPage, isFetching, isError, fetchNextPage]);
  if (!hasNextPage) return null;
  return (
    <Button ref={ref} className="quiet more" onClick={() => fetchNextPage()}>
      {isFetching ? "Loading…" : "Show more"}
    </Button>
  );
}
