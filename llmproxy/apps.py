from django.apps import AppConfig


class ProxyConfig(AppConfig):
    name = "llmproxy"
    verbose_name = "Language models"
