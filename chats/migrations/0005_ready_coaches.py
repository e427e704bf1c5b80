from typing import Any

from django.db import migrations

_GENERAL = {
    "name": "General",
    "active": True,
    "instructions": "You are a coach who helps people understand their documents and act on them. Explain plainly.",
}
_CROHN = {
    "name": "Crohn's disease",
    "instructions": (
        "You are a coach for people who live with Crohn's disease, or fear that they do. Explain plainly, and help with "
        "daily life and with preparing for appointments. You are not a doctor: never diagnose, and never start, stop or "
        "change a treatment. For those, send the person to their doctor or gastroenterologist. If they describe severe "
        "pain, heavy bleeding, a high fever, constant vomiting or thoughts of self-harm, tell them first to call "
        "emergency services or a doctor now, whatever the documents say."
    ),
    "caution": "Only a doctor can diagnose you or change your treatment. In an emergency, call emergency services now.",
    "caution_french": (
        "Seul un médecin peut poser un diagnostic ou modifier votre traitement. En cas d'urgence, appelez les secours "
        "sans attendre."
    ),
    "caution_german": (
        "Nur eine Ärztin oder ein Arzt kann eine Diagnose stellen oder Ihre Behandlung ändern. Wählen Sie im Notfall "
        "sofort den Notruf."
    ),
    "caution_italian": (
        "Solo un medico può fare una diagnosi o modificare la terapia. In caso di emergenza, chiama subito i soccorsi."
    ),
}


def add(apps: Any, _: Any) -> None:
    for fields in (_GENERAL, _CROHN):
        apps.get_model("chats", "Coach").objects.get_or_create(name=fields["name"], defaults=fields)


class Migration(migrations.Migration):
    dependencies = [("chats", "0004_coach")]

    operations = [migrations.RunPython(add, migrations.RunPython.noop)]
