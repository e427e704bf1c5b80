import { ListChecks, Trash2, X } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import type { Api } from "../api/client";
import { ChatMenu } from "../chat/ChatMenu";
import { titleOf, useChats, useDeleteChats } from "../chat/chats";
import { Button, IconButton } from "../ui/Buttons";
import { SearchBox, useSettled } from "../ui/Fields";
import { More } from "../ui/More";
import { Loaded } from "../ui/States";

type Chat = Api["Conversation"];

export function ChatList() {
  const [typed, setTyped] = useState("");
  const [selected, setSelected] = useState<string[] | null>(null);
  const q = useSettled(typed.trim());
  const list = useChats(q);
  const starred = useChats("", true);
  const remove = useDeleteChats();
  const [path] = useLocation();

  const row = (chat: Chat) => (
    <li key={chat.id} className="chat-row">
      {selected ? (
        <label>
          <input
            type="checkbox"
            checked={selected.includes(chat.id)}
            onChange={({ target }) =>
              setSelected(target.checked ? [...selected, chat.id] : selected.filter((id) => id !== chat.id))
            }
          />
          <span className="clipped">{titleOf(chat)}</span>
        </label>
      ) : (
        <>
          <Link href={`/c/${chat.id}`} className="clipped" aria-current={path === `/c/${chat.id}` ? "page" : undefined}>
            {titleOf(chat)}
          </Link>
          <ChatMenu chat={chat} label={`Actions for ${titleOf(chat)}`} />
        </>
      )}
    </li>
  );
  const section = (name: string, chats: Chat[] = []) =>
    chats.length > 0 && (
      <section key={name} aria-label={name}>
        <h2>{name}</h2>
        <ul>{chats.map(row)}</ul>
      </section>
    );

  return (
    <>
      <div className="chat-tools">
        <SearchBox label="Search chats" value={typed} onChange={setTyped} />
        <IconButton
          icon={selected ? X : ListChecks}
          label={selected ? "Stop selecting" : "Select chats"}
          onClick={() => setSelected(selected ? null : [])}
        />
      </div>
      <div className="chat-list">
        {!q && section("Starred", starred.data)}
        {!q && <More list={starred} />}
        <Loaded query={list}>
          {(chats) => {
            if (!chats.length)
              return <p className="hint">{q ? "No chat has those words." : "Your chats will be listed here."}</p>;
            if (q) return section("Matches", chats);
            return [
              ...Map.groupBy(
                chats.filter((chat) => !chat.starred),
                age,
              ),
            ].map(([name, some]) => section(name, some));
          }}
        </Loaded>
        <More list={list} />
      </div>
      {selected && (
        <Button
          icon={Trash2}
          className="danger"
          disabled={!selected.length}
          onClick={() => remove.mutate(selected, { onSuccess: () => setSelected(null) })}
        >
          Delete {selected.length} selected
        </Button>
      )}
    </>
  );
}

function age(chat: Chat) {
  const days = (new Date().setHours(0, 0, 0, 0) - Date.parse(chat.updatedAt)) / 86_400_000;
  return days <= 0 ? "Today" : days <= 7 ? "The past week" : "Earlier";
}
