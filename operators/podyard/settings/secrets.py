from podyard.settings.base import Section


class Secrets(Section):
    pass


class TeamSecrets(Section):
    pass
