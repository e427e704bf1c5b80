import { Download, Ellipsis, Pencil, Star, StarOff, Trash2 } from "lucide-react";
import { useState } from "react";
import type { Api } from "../api/client";
import { IconButton } from "../ui/Buttons";
import { Field } from "../ui/Fields";
import { download } from "../ui/format";
import { FormDialog, Menu, MenuItem } from "../ui/Overlays";
import { useChangeChat, useDeleteChats } from "./chats";

export function ChatMenu({ chat, label }: { chat: Api["Conversation"]; label: string }) {
  const [renaming, setRenaming] = useState(false);
  const change = useChangeChat(chat.id);
  const remove = useDeleteChats();
  const close = () => setRenaming(false);
  return (
    <>
      <Menu trigger={<IconButton icon={Ellipsis} label={label} />}>
        <MenuItem icon={chat.starred ? StarOff : Star} onClick={() => change.mutate({ starred: !chat.starred })}>
          {chat.starred ? "Remove the star" : "Star"}
        </MenuItem>
        <MenuItem icon={Pencil} onClick={() => setRenaming(true)}>
          Rename
        </MenuItem>
        <MenuItem icon={Download} onClick={() => download(`/api/v1/chats/${chat.id}/export`)}>
          Download as Markdown
        </MenuItem>
        <MenuItem icon={Trash2} onClick={() => remove.mutate([chat.id])}>
          Delete
        </MenuItem>
      </Menu>
      {renaming && (
        <FormDialog
          title="Rename the chat"
          onClose={close}
          onSave={(field) => change.mutate({ title: field("title") }, { onSuccess: close })}
        >
          <Field
            label="Title"
            name="title"
            defaultValue={chat.title ?? ""}
            maxLength={200}
            required
            onFocus={(event) => event.target.select()}
          />
        </FormDialog>
      )}
    </>
  );
}
