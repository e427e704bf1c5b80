from typing import Any

from django.db import migrations

from chats import search


def index(apps: Any, _: Any) -> None:
    conversations = apps.get_model("chats", "Conversation").objects
    for chat in conversations.only("title").iterator(200):
        said = chat.messages.order_by("-current", "depth").values_list("parts", flat=True)
        texts = ["".join(part["text"] for part in parts if part["type"] == "text") for parts in said.iterator(200)]
        conversations.filter(pk=chat.pk).update(
            named=bool(chat.title),
            preview=texts[0][:100] if texts else "",
            words=search.only(" ".join([chat.title, *texts])),
        )


class Migration(migrations.Migration):
    dependencies = [("chats", "0002_conversations_in_full")]

    operations = [migrations.RunPython(index, migrations.RunPython.noop)]
